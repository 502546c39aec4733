/** The metadata of an exported file. docs/inputs.md lists the fields. */
import { isInteger, parse } from "lossless-json";
import { InputError } from "./errors.js";

export const METADATA_KEY = "skl2onnx_ext";
const FORMAT = 1;

export type Label = string | number | bigint | boolean;
export type Key = string | number;

/** The texts that stand for missing values. null for one that the file cannot read. */
export type MissingTexts = Record<"nan" | "none" | "empty" | "nan_text" | "null", string | null>;

export interface Contract {
  kind: "number" | "text" | "date" | "duration" | "any";
  count?: number;
  used?: boolean;
  categories?: string[];
  missing?: MissingTexts;
  date_format?: string;
  zone?: string;
  reads_clock?: boolean;
  reads_instant?: boolean;
  assumes_utc?: boolean;
}

export interface InputEntry {
  name: string;
  columns: string[] | null;
  dates?: number[];
  dtypes?: string[];
  categories?: (string[] | null)[];
}

export interface FunctionEntry {
  takes: string;
  keys: Key[][] | null;
  absent_keys: string[];
  none_for_nan: Key[];
  none_only: Key[];
}

export interface Metadata {
  format: number;
  options: Record<string, Record<string, unknown>>;
  inputs: InputEntry[];
  classes: Label[] | Label[][] | null;
  contract?: Contract[];
  outputs?: { name: string; role: string }[];
  targets?: Label[];
  function?: FunctionEntry;
  contributions?: string[];
  explained_scores?: { favours: Label | null }[];
  offset?: { name: string; default: number[] };
  has_probabilities?: boolean;
  widest_row_bytes?: number;
  [field: string]: unknown;
}

export function parseMetadata(text: string | undefined): Metadata {
  if (text === undefined) {
    throw new InputError("The file does not say what its inputs take. Export the model with skl2onnx_ext imported.");
  }
  const metadata = parse(text, null, (each) => (isInteger(each) ? exact(BigInt(each)) : Number(each))) as Metadata;
  if (metadata.format !== FORMAT) {
    throw new InputError(`The file's metadata has format ${metadata.format}, not ${FORMAT}. Upgrade this package.`);
  }
  return metadata;
}

/** The options of all steps merged. The innermost setting wins. */
export function optionsIn(metadata: Metadata): Record<string, unknown> {
  return Object.assign({}, ...Object.values(metadata.options));
}

/** A number wherever one can hold it. */
export function exact(integer: bigint): number | bigint {
  return Number.isSafeInteger(Number(integer)) ? Number(integer) : integer;
}
