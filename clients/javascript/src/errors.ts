/** The file or the call is at fault. */
export class InputError extends Error {
  override name = "InputError";
}

/** A row gets no answer. */
export class RejectedRowError extends InputError {
  override name = "RejectedRowError";
  /** Counts from 0. */
  readonly row: number;
  /** The name, or else the position, of the column at fault. Undefined if the row as a whole is. */
  readonly column: string | undefined;

  constructor(row: number, column: string | undefined, cause: string) {
    super(`Row ${row}: ${cause}`);
    this.row = row;
    this.column = column;
  }
}

/** From code that sees one row or one value, and so knows no row number. */
export class BadValue extends Error {
  readonly column: string | undefined;

  constructor(cause: string, column?: string) {
    super(cause);
    this.column = column;
  }
}

/** A record lacks a column. That is the caller's mistake, so even a file that skips bad rows does not skip it. */
export class AbsentColumn extends BadValue {}

const MAX_SHOWN = 60;

export function shown(value: unknown): string {
  if (value instanceof Date) return "a Date";
  if (typeof value === "object" && value !== null) return isList(value) ? "a list" : "an object";
  const text = typeof value === "string" ? JSON.stringify(value) : String(value);
  return text.length > MAX_SHOWN ? `${text.slice(0, MAX_SHOWN)}…` : text;
}

export function isList(value: unknown): value is ArrayLike<unknown> {
  return Array.isArray(value) || (ArrayBuffer.isView(value) && "length" in value);
}
