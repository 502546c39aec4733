import { readFile } from "node:fs/promises";
import { InferenceSession, Tensor } from "onnxruntime-node";
import { type LoadOptions, Predictor } from "./predictor.js";
import type { Result } from "./results.js";

export * from "./index.js";

/** A predictor for an exported file, given as its path or its bytes. */
export async function load<R = Result>(
  file: string | URL | Uint8Array | ArrayBuffer,
  options: LoadOptions = {},
): Promise<Predictor<R>> {
  const bytes = typeof file === "string" || file instanceof URL ? await readFile(file) : new Uint8Array(file);
  return Predictor.open(bytes, { InferenceSession, Tensor, schedule: (call) => call() }, options);
}
