/** From a record's value to that of a tensor. One is passed on only if Python would read it as the same value. */
import { timeConverter } from "./dates.js";
import { BadValue } from "./errors.js";
import type { Contract, MissingTexts } from "./metadata.js";

export type Cell = number | bigint | string;
/** Throws a `BadValue` whose message goes on from "Column 'x' holds 1, ". */
export type Converter = (value: unknown) => Cell;

export const PLAIN_MISSING: MissingTexts = { nan: "", none: "", empty: "", nan_text: "nan", null: "" };
const UNSEEN_CODE = -1;
const RESERVED = /^[\ufdd0-\ufdef]$/;
const LONE_SURROGATE = /\p{Surrogate}/u;

export function converterFor(type: string, contract: Contract, missing: MissingTexts): Converter {
  if (contract.used === false) return () => (type === "string" ? "" : 0);
  if (type === "string") {
    if (contract.kind !== "number") return textConverter(contract, missing);
    return (value) => (Number.isNaN(toNumber(value)) ? "" : asPythonFloat(toNumber(value)));
  }
  if (!type.startsWith("float")) return integerConverter(type);
  const holdsTimes = contract.kind === "date" || contract.kind === "duration" || contract.reads_clock;
  const convert = holdsTimes ? timeConverter(contract) : toNumber;
  return type === "float32" ? (value) => Math.fround(convert(value)) : convert;
}

/** For a column of an `inputs="matrix"` file, in which text goes by its position among the `categories`. */
export function inMatrix(convert: Converter, matrixType: string, categories: string[] | null): Converter {
  const codes = new Map(categories?.map((text, code) => [text, code])).set("", Number.NaN);
  const round = matrixType === "float32" ? Math.fround : Number;
  return (value) => {
    const cell = convert(value);
    if (typeof cell === "string") return codes.get(cell) ?? UNSEEN_CODE;
    if (typeof cell === "bigint" && BigInt(round(Number(cell))) !== cell) {
      throw new BadValue(`which a matrix of ${matrixType} would round. Export the model with inputs='columns'.`);
    }
    return Number(cell);
  };
}

function toNumber(value: unknown): number {
  if (typeof value === "number") return value;
  if (value === null) return Number.NaN;
  if (typeof value === "boolean" || (typeof value === "bigint" && Number.isFinite(Number(value)))) return Number(value);
  throw new BadValue("but takes numbers.");
}

function integerConverter(type: string): Converter {
  const bits = type === "bool" ? 1 : Number(type.replace(/\D+/, ""));
  const wrap = type.startsWith("int") ? BigInt.asIntN : BigInt.asUintN;
  return (value) => {
    const number = toNumber(value);
    const integer = typeof value === "bigint" ? value : Number.isInteger(number) ? BigInt(number) : undefined;
    if (integer === undefined || wrap(bits, integer) !== integer) {
      throw new BadValue(
        `which it cannot take as ${type}. Export from a sample in which that column is float, or has a nullable dtype.`,
      );
    }
    if (typeof value === "number" && !Number.isSafeInteger(value)) {
      throw new BadValue("which JavaScript may have rounded. Give a BigInt.");
    }
    return integer;
  };
}

function textConverter(contract: Contract, missing: MissingTexts): Converter {
  const reserved = new Set(Object.values(missing));
  return (value) => {
    if (value === null) return readable(missing.none);
    if (Number.isNaN(value)) return readable(missing.nan);
    const text = contract.kind === "any" ? asPythonText(value) : value;
    if (typeof text !== "string") {
      const form = contract.date_format ? `in the format ${contract.date_format}` : "spelled as in training";
      throw new BadValue(`but takes text. Give a string, ${form}.`);
    }
    if (text === "" || text === "nan") return readable(text ? missing.nan_text : missing.empty);
    if (reserved.has(text) || (contract.kind === "text" && RESERVED.test(text))) {
      throw new BadValue("which the file reserves for missing or empty text. Remove it from the data.");
    }
    if (LONE_SURROGATE.test(text)) throw new BadValue("which has a lone surrogate, and so is no valid Unicode.");
    if (text.includes("\0")) throw new BadValue("which onnxruntime would cut at its NUL character. Remove that.");
    return text;
  };
}

function readable(text: string | null): string {
  if (text !== null) return text;
  throw new BadValue("which the file cannot tell from the missing values of training. Spell it as those were.");
}

/** What `str` makes of a number or a boolean that Python has read from JSON. Any other value stays as it is. */
function asPythonText(value: unknown): unknown {
  if (typeof value === "boolean") return value ? "True" : "False";
  if (typeof value === "bigint" || Number.isSafeInteger(value)) return String(value);
  return typeof value === "number" ? asPythonFloat(value) : value;
}

function asPythonFloat(value: number): string {
  if (!Number.isFinite(value)) return value > 0 ? "inf" : "-inf";
  if (value === 0) return Object.is(value, -0) ? "-0.0" : "0.0";
  if (Math.abs(value) < 1e-4 || Math.abs(value) >= 1e16) return value.toExponential().replace(/(?<=e.)\d$/, "0$&");
  return Number.isInteger(value) ? `${value}.0` : String(value);
}
