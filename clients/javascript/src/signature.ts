/** The columns of a file, and the way from rows to its input tensors. */
import { BadValue, InputError, isList, shown } from "./errors.js";
import type { Contract, Metadata } from "./metadata.js";
import type { Input } from "./onnx.js";
import { functionReader, listReader, type RowReader, recordReader, valueIn } from "./records.js";
import { type Cell, type Converter, converterFor, inMatrix, PLAIN_MISSING } from "./values.js";

export interface Column {
  /** Its position, if the file has no names. */
  name: string;
  kind: Contract["kind"];
  /** Such as "float64", "int64", "bool" or "string". An integer or a boolean cannot be missing. */
  type: string;
  /** False if its values change no result, so that a record may leave it out. */
  used: boolean;
  /** Every text that the model knows in it. */
  categories: string[];
  /** For dates: the zone of those in training. */
  zone?: string;
  /** For text that the model parses as a date: a format of `strftime`, or "ISO8601". */
  dateFormat?: string;
}

export interface Tensor {
  type: string;
  data: ArrayLike<Cell>;
  dims: readonly number[];
}

const ARRAYS: Record<string, new (length: number) => ArrayLike<Cell> & Record<number, Cell>> = {
  float32: Float32Array,
  float64: Float64Array,
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
  bool: Uint8Array,
  string: Array<string>,
};

export class Signature {
  readonly columns: Column[];
  readonly hasNames: boolean;
  /** 0 unless the file takes only batches of that many rows. */
  readonly batchSize: number;
  /** With the shape and the number of a row's values. The offset is last. */
  readonly #inputs: (Input & { width: number })[];
  readonly #offset: { name: string; width: number } | undefined;
  readonly #converters: Converter[];
  readonly #read: RowReader;

  constructor(inputs: Input[], metadata: Metadata) {
    const contracts = metadata.contract?.flatMap((each) => Array<Contract>(each.count ?? 1).fill(each));
    this.batchSize = inputs[0].shape[0];
    this.#inputs = inputs.map((input, i) => {
      const openWidth = metadata.inputs[i]?.columns?.length || (inputs.length === 1 && contracts?.length) || 1;
      const shape = input.shape.slice(1).map((length) => length || openWidth);
      return { ...input, shape, width: shape.reduce((product, length) => product * length, 1) };
    });
    this.#offset = metadata.offset && this.#inputs.at(-1);
    const fields = this.#inputs.slice(0, this.#offset && -1).flatMap((input) => fieldsOf(input, metadata));
    if (contracts && contracts.length !== fields.length) {
      throw new InputError("The file's inputs do not match its metadata. Export the model again.");
    }
    for (const [i, contract] of contracts?.entries() ?? []) fields[i].contract = contract;

    const entry = metadata.function?.takes === "table" ? undefined : metadata.function;
    const isPositional = entry?.takes === "list" || entry?.takes === "array";
    this.hasNames = !isPositional && fields.every((field) => field.name !== undefined);
    const keys = fields.map((field, i) => (this.hasNames ? (field.name as string) : i));
    this.columns = fields.map((field, i) => asColumn(String(keys[i]), field));
    this.#converters = fields.map(({ type, contract, matrixType, codes }) => {
      const texts = contract.missing ?? PLAIN_MISSING;
      // A function can tell None from NaN. For a model, a record has one missing value, as JSON has.
      const missing = this.hasNames && !entry ? { ...texts, nan: texts.null, none: texts.null } : texts;
      const convert = converterFor(type, contract, missing);
      return matrixType ? inMatrix(convert, matrixType, codes) : convert;
    });

    const isUsed = this.columns.map((each) => each.used);
    const isNumber = this.columns.map((each) => each.used && each.kind === "number");
    if (entry) this.#read = functionReader(entry, keys, isNumber);
    else if (this.hasNames) this.#read = recordReader(keys as string[], isUsed);
    else this.#read = listReader(keys.length + (this.#offset?.width ?? 0));
  }

  /** A row's values for all inputs, in their order. Throws a `BadValue`. */
  cellsOf(row: unknown): Cell[] {
    const values = this.#read(row);
    const cells = this.#converters.map((convert, i) => {
      try {
        return convert(values[i]);
      } catch (error) {
        if (!(error instanceof BadValue)) throw error;
        const { name } = this.columns[i];
        throw new BadValue(`Column '${name}' holds ${shown(values[i])}, ${error.message}`, name);
      }
    });
    if (!this.#offset) return cells;
    const { name, width } = this.#offset;
    const given = this.hasNames ? valueIn(row as object, name) : values.slice(cells.length);
    const offset = isList(given) ? Array.from(given) : [given];
    if (offset.length === width && offset.every((each) => typeof each === "number")) return [...cells, ...offset];
    throw new BadValue(`'${name}' must be ${width > 1 ? `a list of ${width} numbers` : "a number"}.`, name);
  }

  /** The columns that the message of a guard names, each with the value that the row has for it. */
  namedIn(cause: string, row: unknown): [string, unknown][] {
    const values = this.#read(row);
    const named = this.columns.map(({ name }, i): [string, unknown] => [name, values[i]]);
    return named.filter(([name]) => cause.includes(`'${name}'`) || cause.includes(`"${name}"`));
  }

  tensorsOf(rows: Cell[][]): [string, Tensor][] {
    let end = 0;
    return this.#inputs.map(({ name, type, shape, width }) => {
      const start = end;
      end += width;
      const data = new ARRAYS[type](rows.length * width);
      const cast = type === "string" ? String : type.endsWith("int64") ? BigInt : Number;
      for (let row = 0, position = 0; row < rows.length; row++) {
        for (let i = start; i < end; i++) data[position++] = cast(rows[row][i]);
      }
      return [name, { type, data, dims: [rows.length, ...shape] }];
    });
  }
}

/** A column as the file describes it. */
interface Field {
  name: string | undefined;
  type: string;
  contract: Contract;
  /** Only in the matrix of an `inputs="matrix"` file. */
  matrixType: string | undefined;
  codes: string[] | null;
}

/** With the contract of releases up to 0.2.0, which recorded only where the dates are. */
function fieldsOf(input: Input & { width: number }, metadata: Metadata): Field[] {
  const entry = metadata.inputs.find((each) => each.name === input.name);
  if (!entry) throw new InputError(`The file's metadata lacks its input '${input.name}'. Export the model again.`);
  const names = entry.columns ?? (metadata.inputs.length > 1 ? [input.name] : []);
  return Array.from({ length: input.width }, (_, i) => {
    const type = entry.dtypes?.[i].replace("text", "string") ?? input.type;
    if (!(type in ARRAYS)) {
      throw new InputError(`The input '${input.name}' takes ${type}. Export from a sample that has float32 there.`);
    }
    return {
      name: names.length === input.width ? names[i] : undefined,
      type,
      contract: { kind: "any", reads_clock: entry.dates?.includes(i) },
      matrixType: entry.dtypes && input.type,
      codes: entry.categories?.[i] ?? null,
    };
  });
}

function asColumn(name: string, { type, contract, codes }: Field): Column {
  const isVague = contract.kind === "any" && type !== "string";
  return {
    name,
    kind: isVague ? (contract.reads_clock ? "date" : "number") : contract.kind,
    type,
    used: contract.used ?? true,
    categories: contract.categories ?? codes ?? [],
    zone: contract.zone,
    dateFormat: contract.date_format,
  };
}
