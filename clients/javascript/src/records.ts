/** Finds the value of each column in a row. */
import { AbsentColumn, BadValue, isList, shown } from "./errors.js";
import type { FunctionEntry, Key } from "./metadata.js";

export type RowReader = (row: unknown) => unknown[];
/** For each key or position of a container: the shape of that part, or the column that takes its value. */
type Shape = Map<Key, Shape | number>;

/** How libraries rewrite the names of columns. */
const REWRITES = [
  (name: string) => name.replaceAll(" ", "_"),
  (name: string) => name.replace(/^(?=\p{Nd})|[^\p{L}\p{N}_+]/gu, "_"),
];

/** `undefined` is no value, as in JSON. Neither is what every object inherits, such as `constructor`. */
export function valueIn(record: object, key: Key): unknown {
  return Object.hasOwn(record, key) ? Reflect.get(record, key) : undefined;
}

export function listReader(width: number): RowReader {
  return (row) => {
    const values = isList(row) ? Array.from(row) : [row];
    if (values.length === width && (isList(row) || !isRecord(row))) return values;
    throw new BadValue(`The file has no column names, so a row is a list of ${width} values, in training order.`);
  };
}

export function recordReader(names: string[], isUsed: boolean[]): RowReader {
  const own = new Set(names);
  const underOtherName = (record: object, name: string) => {
    const keys = Object.keys(record).filter((key) => !own.has(key)); // one column cannot stand in for another
    for (const rewrite of REWRITES) {
      const found = keys.filter((key) => rewrite(key) === name || key === rewrite(name));
      if (found.length === 1) return valueIn(record, found[0]);
    }
    return undefined;
  };
  return (row) => {
    if (!isRecord(row)) throw new BadValue(`It is ${shown(row)}, and must be an object with a key for each column.`);
    return names.map((name, i) => {
      if (!isUsed[i]) return null;
      let value = valueIn(row, name);
      if (value === undefined) value = underOtherName(row, name);
      if (value !== undefined) return value;
      throw new AbsentColumn(`The record has no key '${name}'. Give null for a missing value.`, name);
    });
  };
}

/**
 * A scoring function was traced on one shape of record. It may have defaults for other shapes, and may tell None
 * from NaN, so a record is passed on only if the file is known to answer as the function does.
 */
export function functionReader(entry: FunctionEntry, keys: Key[], isNumber: boolean[]): RowReader {
  const flat = shapeOf(keys.map((key) => [key]));
  const nested = entry.keys ? shapeOf(entry.keys) : flat;
  const takesNull = keys.map((key, i) => !isNumber[i] || entry.none_for_nan.includes(key));
  const takesNaN = keys.map((key, i) => !isNumber[i] || !entry.none_only.includes(key));
  return (row) => {
    const values: unknown[] = [];
    const isFlat = nested === flat || (isRecord(row) && keys.every((key) => valueIn(row, key) !== undefined));
    const isBare = keys.length === 1 && flat.has(0) && !isList(row);
    collect(isBare ? [row] : row, isFlat ? flat : nested, [], entry.absent_keys, values);
    for (const [i, value] of values.entries()) {
      if (value === null ? takesNull[i] : takesNaN[i] || !Number.isNaN(value)) continue;
      throw new BadValue(
        `Column '${keys[i]}' holds ${value}, for which the file does not have the function's answer. Give a number, ` +
          `or ${value === null ? "NaN" : "null"} if the function takes that for a missing value.`,
        String(keys[i]),
      );
    }
    return values;
  };
}

function shapeOf(paths: Key[][]): Shape {
  const root: Shape = new Map();
  for (const [column, path] of paths.entries()) {
    let shape = root;
    for (const key of path.slice(0, -1)) {
      if (!shape.has(key)) shape.set(key, new Map());
      shape = shape.get(key) as Shape;
    }
    shape.set(path[path.length - 1], column);
  }
  return root;
}

function collect(container: unknown, shape: Shape, path: Key[], absentKeys: string[], values: unknown[]): void {
  const fault = (cause: string, ...key: Key[]) =>
    new BadValue(
      `${path.length ? `'${path.join(".")}'` : "The record"} ${cause}`,
      [...path, ...key].join(".") || undefined,
    );
  if (shape.has(0) && isList(container)) {
    if (container.length !== shape.size)
      throw fault(`has ${container.length} values, and the file takes ${shape.size}.`);
  } else if (!isRecord(container)) {
    const form = shape.has(0) ? `a list of ${shape.size} values` : `an object with the keys ${[...shape.keys()]}`;
    throw fault(`is ${shown(container)}, and must be ${form}, as in the sample.`);
  }
  for (const key of absentKeys) {
    if (shape.has(key) || isList(container) || valueIn(container, key) === undefined) continue;
    throw fault(`has the key '${key}', but the file holds the function's default. Export from a sample with it.`, key);
  }
  for (const [key, part] of shape) {
    const value = valueIn(container, key);
    if (value === undefined)
      throw fault(`has no key '${key}'. Add it, with the function's default if it has one.`, key);
    if (typeof part === "number") values[part] = value;
    else collect(value, part, [...path, key], absentKeys, values);
  }
}

function isRecord(value: unknown): value is object {
  return typeof value === "object" && value !== null && !isList(value) && !(value instanceof Date);
}
