import type { InferenceSession, InferenceSessionFactory, TensorConstructor } from "onnxruntime-common";
import { AbsentColumn, BadValue, InputError, RejectedRowError, shown } from "./errors.js";
import { METADATA_KEY, type Metadata, optionsIn, parseMetadata } from "./metadata.js";
import { OnnxFile } from "./onnx.js";
import { hasExplanations, type Result, ResultReader } from "./results.js";
import { type Column, Signature, type Tensor } from "./signature.js";
import type { Cell } from "./values.js";

/** An object with a key for each column. If the file has no names, a list of values, or its only value. */
export type Row = object | string | number | bigint | boolean | null;

export interface LoadOptions {
  /** The number that one call may use in Node. The default is one for each core. */
  threads?: number;
}

export interface PredictOptions {
  /** Adds the file's contributions and reasons. Only such a call spends time on them. */
  explain?: boolean;
}

/** @internal */
export interface Runtime {
  InferenceSession: InferenceSessionFactory;
  Tensor: TensorConstructor;
  /** Makes a call to onnxruntime as soon as that is safe. */
  schedule<T>(call: () => Promise<T>): Promise<T>;
}

interface Session {
  runtime: InferenceSession;
  reader: ResultReader;
  tensors: string[][];
}

/** The most that the widest tensor of one run takes. */
const BYTES_PER_RUN = 2 ** 25;
const MIN_ROWS_PER_RUN = 16;
/** Text may be cut into a matrix as wide as its longest row, of strings that take this much each. */
const BYTES_PER_CHARACTER = 32;
/** A guard is a node that fails for a rejected row, and whose name says why. docs/rejected-rows.md explains it. */
const GUARD = /Invalid row: (.*?)' Status Message.*?idx=(\d+)/s;
const BY_INDEX = "the column whose number, counted from 1, is idx below";

/** What `load` gives. `R` is the form of the file's results. */
export class Predictor<R = Result> {
  /** The fields that docs/inputs.md lists. */
  readonly metadata: Metadata;
  readonly columns: Column[];
  /** Whether a row is an object. Otherwise it is a list. */
  readonly hasNames: boolean;
  /** Whether `predict` takes `explain`. */
  readonly canExplain: boolean;
  readonly #file: OnnxFile;
  readonly #signature: Signature;
  readonly #runtime: Runtime;
  readonly #threads: number | undefined;
  readonly #skipsBadRows: boolean;
  /** By whether they explain. Undefined once they are released. */
  #sessions: Map<boolean, Promise<Session>> | undefined = new Map();

  /** @internal */
  static async open<R>(bytes: Uint8Array, runtime: Runtime, { threads }: LoadOptions): Promise<Predictor<R>> {
    try {
      const predictor = new Predictor<R>(new OnnxFile(bytes), runtime, threads);
      await predictor.#session(false);
      return predictor;
    } catch (cause) {
      if (cause instanceof InputError) throw cause;
      throw new InputError(`The file does not load; \`skl2onnx-ext doctor\` tells why. ${cause}`, { cause });
    }
  }

  private constructor(file: OnnxFile, runtime: Runtime, threads: number | undefined) {
    this.metadata = parseMetadata(file.metadata(METADATA_KEY));
    this.#signature = new Signature(file.inputs, this.metadata);
    this.columns = this.#signature.columns;
    this.hasNames = this.#signature.hasNames;
    this.canExplain = hasExplanations(file.outputs, this.metadata);
    this.#skipsBadRows = optionsIn(this.metadata).on_invalid === "nan";
    this.#file = file;
    this.#runtime = runtime;
    this.#threads = threads;
  }

  /** A result for each row. One record is a batch of one. Throws a `RejectedRowError` for a row without an answer. */
  async predict(records: readonly Row[] | Row, { explain = false }: PredictOptions = {}): Promise<R[]> {
    const rows: readonly Row[] = Array.isArray(records) ? records : [records];
    const cells = Array.from(rows, (row, i) => this.#cellsOf(row, i));
    const readable = cells.flatMap((each, i) => (each ? [i] : []));
    const session = await this.#session(explain);
    const results = cells.map((each) => (each ? undefined : session.reader.noAnswer()));

    // Halving a batch that a guard has failed finds its first rejected row.
    const score = async (part: number[]): Promise<void> => {
      try {
        const answers = await this.#run(
          session,
          part.map((i) => cells[i] as Cell[]),
        );
        for (const [k, i] of part.entries()) results[i] = answers[k];
      } catch (error) {
        const guard = GUARD.exec(String(error));
        if (!guard) throw error;
        if (part.length === 1) throw this.#rejection(guard, rows[part[0]], part[0]);
        await score(part.slice(0, part.length >> 1));
        await score(part.slice(part.length >> 1));
      }
    };
    const size = this.#signature.batchSize || this.#rowsPerRun(cells);
    for (let start = 0; start < readable.length; start += size) await score(readable.slice(start, start + size));
    return results as R[];
  }

  /** Frees onnxruntime's memory, which in a browser nothing else does. */
  async release(): Promise<void> {
    const sessions = await Promise.allSettled(this.#sessions?.values() ?? []);
    this.#sessions = undefined;
    for (const each of sessions) {
      if (each.status === "fulfilled") await this.#runtime.schedule(() => each.value.runtime.release());
    }
  }

  /** Undefined for a row that is skipped. */
  #cellsOf(row: Row, position: number): Cell[] | undefined {
    try {
      return this.#signature.cellsOf(row);
    } catch (error) {
      if (!(error instanceof BadValue)) throw error;
      if (this.#skipsBadRows && !(error instanceof AbsentColumn)) return undefined;
      throw new RejectedRowError(position, error.column, error.message);
    }
  }

  #rowsPerRun(rows: (Cell[] | undefined)[]): number {
    let bytes = this.metadata.widest_row_bytes || 1;
    for (const row of rows) {
      for (const cell of row ?? []) {
        if (typeof cell === "string") bytes = Math.max(bytes, cell.length * BYTES_PER_CHARACTER);
      }
    }
    return Math.max(Math.floor(BYTES_PER_RUN / bytes), MIN_ROWS_PER_RUN);
  }

  async #run({ runtime, reader, tensors }: Session, rows: Cell[][]): Promise<Result[]> {
    const padding = Array<Cell[]>(Math.max(this.#signature.batchSize - rows.length, 0)).fill(rows[0]);
    const feeds = this.#signature
      .tensorsOf(rows.concat(padding))
      .map(([name, { type, data, dims }]) => [
        name,
        new this.#runtime.Tensor(type as "string", data as string[], dims),
      ]);
    const outputs = await this.#runtime.schedule(() => runtime.run(Object.fromEntries(feeds)));
    return reader.read(
      tensors.map((names) => names.map((name) => outputs[name] as Tensor)),
      rows.length,
    );
  }

  #rejection([, message, index]: string[], row: Row, position: number): RejectedRowError {
    const cause = message.replace(BY_INDEX, `column '${Number(index) - 1}'`);
    const named = this.#signature.namedIn(cause, row);
    const values = named.map(([name, value]) => `'${name}' is ${shown(value)}`).join(", ");
    return new RejectedRowError(position, named[0]?.[0], values ? `${cause} (${values}).` : `${cause}.`);
  }

  #session(explain: boolean): Promise<Session> {
    if (!this.#sessions) throw new InputError("The predictor has been released. Load the file again.");
    const session = this.#sessions.get(explain) ?? this.#openSession(explain);
    this.#sessions.set(explain, session);
    return session;
  }

  async #openSession(explain: boolean): Promise<Session> {
    const reader = new ResultReader(this.#file.outputs, this.metadata, explain);
    const { bytes, tensors } = this.#file.pruned(reader.outputs);
    const options = { intraOpNumThreads: this.#threads ?? 0, logSeverityLevel: 4 } as const;
    const runtime = await this.#runtime.schedule(() => this.#runtime.InferenceSession.create(bytes, options));
    return { runtime, reader, tensors };
  }
}
