import { InferenceSession, Tensor } from "onnxruntime-web/wasm";
import { InputError } from "./errors.js";
import { type LoadOptions, Predictor } from "./predictor.js";
import type { Result } from "./results.js";

export * from "./index.js";

/** A predictor for an exported file, given as its URL or its bytes. */
export async function load<R = Result>(
  file: string | URL | Uint8Array | ArrayBuffer,
  options: LoadOptions = {},
): Promise<Predictor<R>> {
  const bytes = new Uint8Array(typeof file === "string" || file instanceof URL ? await download(file) : file);
  return Predictor.open(bytes, { InferenceSession, Tensor, schedule }, options);
}

async function download(url: string | URL): Promise<ArrayBuffer> {
  const response = await fetch(url);
  if (!response.ok) throw new InputError(`The server answers ${response.status} for ${url}.`);
  return response.arrayBuffer();
}

let lastCall: Promise<unknown> = Promise.resolve();

/** All sessions share one stack of WebAssembly, which calls that overlap corrupt. So each waits for the one before. */
function schedule<T>(call: () => Promise<T>): Promise<T> {
  const result = lastCall.then(call);
  lastCall = result.catch(() => {});
  return result;
}
