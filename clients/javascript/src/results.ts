/** The outputs of a file under the names of the results, classes and targets that they stand for. */
import { InputError } from "./errors.js";
import { exact, type Label, type Metadata, optionsIn } from "./metadata.js";
import type { Tensor } from "./signature.js";

/** An integer is a bigint only if no number can hold it. NaN and infinity are null. */
export type Value = Label | null | Value[] | { [key: string]: Value };

/** A row's results by name. A row without an answer has null for each. */
export type Result = Record<string, Value>;

export type Reason = { column: string; value: number };

/** With `explain`, and if the file has these outputs. Several classes or targets have `contributions` for each. */
export type Explanation = { contributions?: Record<string, number>; base_value?: number; reasons?: Reason[] };

/** The `Result` of a classifier with one target. */
export type Classification<L extends Label = Label> = { label: L; probabilities: Record<string, number> } & Explanation;

/** The `Result` of a regressor with one target. */
export type Regression = { prediction: number } & Explanation;

/** A result's value in each row. */
type Field = (row: number) => Value;
/** The tensors of each output, by its name. Only a sequence has several. */
type Outputs = Map<string, Tensor[]>;
type Builder = (outputs: Outputs) => Field;

/** The roles of the outputs that options add, each with its option, in the order in which a file lists them. */
const EXTRA_OUTPUTS = new Map([
  ["class_labels", "output_class_labels"],
  ["score_samples", "score_samples"],
  ["decision_path", "decision_path"],
  ["decision_leaf", "decision_leaf"],
  ["contributions", "contributions"],
  ["reasons", "reasons"],
  ["reason_values", "reasons"],
]);
const STANDARD_NAMES = new Map([
  ["label", "label"],
  ["output_label", "label"],
  ["probabilities", "probabilities"],
  ["output_probability", "probabilities"],
  ["scores", "scores"],
]);
const RESULT = "result:";

export class ResultReader {
  /** The outputs that the results are made of. */
  readonly outputs: string[];
  readonly #metadata: Metadata;
  readonly #main: string[];
  readonly #builders = new Map<string, Builder>();
  /** What a text output holds for a row without an answer. */
  readonly #noLabel: string = "";

  constructor(names: string[], metadata: Metadata, explain: boolean) {
    const roles = rolesOf(names, metadata);
    this.#metadata = metadata;
    this.#main = names.filter((_, i) => !EXTRA_OUTPUTS.has(roles[i]));
    this.outputs = [...this.#main];
    const mainRoles = roles.filter((role) => !EXTRA_OUTPUTS.has(role));
    if (metadata.classes && !metadata.function) this.#addClassifier(metadata.classes);
    else for (const [i, role] of mainRoles.entries()) this.#addOther(this.#main[i], role, i === 0);
    if (explain) this.#addExplanations(new Map(roles.map((role, i) => [role, names[i]])));
    const labels = new Set(metadata.classes?.flat());
    while (labels.has(this.#noLabel)) this.#noLabel += "?";
  }

  noAnswer(): Result {
    return Object.fromEntries([...this.#builders.keys()].map((name) => [name, null]));
  }

  /** `tensors` has those of each of the `outputs`. */
  read(tensors: Tensor[][], count: number): Result[] {
    const outputs = new Map(this.outputs.map((name, i) => [name, tensors[i]]));
    const result = byKey(
      [...this.#builders.keys()],
      [...this.#builders.values()].map((build) => build(outputs)),
    );
    const isRejected = this.#rejections(this.#main.map((name) => tensorOf(outputs, name)));
    return Array.from({ length: count }, (_, row) => (isRejected(row) ? this.noAnswer() : (result(row) as Result)));
  }

  /** One result of a function may be missing by itself, so there all must show that the row has no answer. */
  #rejections(main: Tensor[]): (row: number) => boolean {
    const isFunction = this.#metadata.function !== undefined;
    const telling = (isFunction ? main : main.slice(0, 1)).filter(({ type }) => !type.startsWith("uint"));
    if (isFunction && optionsIn(this.#metadata).on_invalid !== "nan") return () => false;
    if (telling.every(({ type }) => type === "bool")) return () => false;
    const tests = telling.map(({ type, data, dims }) => {
      const columns = range(data.length / dims[0]);
      const none = noAnswerIn(type, this.#noLabel);
      return (row: number) => columns.every((i) => Object.is(data[row * columns.length + i], none));
    });
    return (row) => tests.every((test) => test(row));
  }

  #addOther(output: string, role: string, isFirst: boolean): void {
    const { function: entry, targets } = this.#metadata;
    const name = role.startsWith(RESULT) ? role.slice(RESULT.length) : STANDARD_NAMES.get(role);
    const keys = entry || name === "probabilities" ? undefined : targets;
    this.#builders.set(name ?? (isFirst ? "prediction" : role), (outputs) =>
      grouped(columnsOf(tensorOf(outputs, output)), keys),
    );
  }

  #addClassifier(classes: Label[] | Label[][]): void {
    const { targets, has_probabilities } = this.#metadata;
    const [label, ...scores] = this.#main;
    const byTarget = Array.isArray(classes[0]) ? (classes as Label[][]) : undefined;
    this.#builders.set("label", (outputs) => {
      const columns = columnsOf(tensorOf(outputs, label)).map((column, i): Field => {
        const isBoolean = typeof (byTarget?.[i] ?? classes)[0] === "boolean"; // a file gives those as integers
        return isBoolean ? (row) => (typeof column(row) === "number" ? column(row) === 1 : column(row)) : column;
      });
      return grouped(columns, targets);
    });
    const isRaw = optionsIn(this.#metadata).raw_scores;
    const name = (has_probabilities ?? !isRaw) ? "probabilities" : isRaw && "scores";
    if (!name || !scores.length) return;
    this.#builders.set(name as string, (outputs) => {
      const tensors = scores.flatMap((each) => outputs.get(each) ?? []); // zipmap="columns" has one for each class
      if (!byTarget) return grouped(tensors.flatMap(columnsOf), classes as Label[]);
      const matrices = tensors[0].dims.length === 3 ? unstacked(tensors[0]) : tensors;
      const parts = matrices.map((matrix, i) => byKey(byTarget[i], columnsOf(matrix))); // without a forest's padding
      return grouped(parts, targets);
    });
  }

  #addExplanations(outputByRole: Map<string, string>): void {
    const [contributions, reasons, values] = ["contributions", "reasons", "reason_values"].map((role) =>
      outputByRole.get(role),
    );
    if (contributions === undefined && reasons === undefined) {
      throw new InputError("The file has no explanations. Export it with the option `contributions` or `reasons`.");
    }
    if (contributions !== undefined) this.#addContributions(contributions);
    if (reasons === undefined || values === undefined) return;
    this.outputs.push(reasons, values);
    this.#builders.set("reasons", (outputs) => {
      const [columns, amounts] = [reasons, values].map((name) => columnsOf(tensorOf(outputs, name)));
      return (row) =>
        columns.map((column, i) => ({ column: column(row), value: amounts[i](row) })).filter((each) => each.column);
    });
  }

  /** The output is `[rows, names + 1]` or `[rows, outputs, names + 1]`, with the base value last. */
  #addContributions(output: string): void {
    const { contributions: names = [], targets, classes, explained_scores: scores } = this.#metadata;
    const favoured = scores?.map((each) => each.favours) ?? (Array.isArray(classes?.[0]) ? [] : (classes as Label[]));
    const keys = targets ?? [...new Set(favoured)].filter((each) => each !== null); // too few keys make a list
    const byOutput = (part: (columns: Field[]) => Field) => (outputs: Outputs) => {
      const columns = columnsOf(tensorOf(outputs, output));
      const width = names.length + 1;
      const parts = range(columns.length / width).map((i) => part(columns.slice(i * width, (i + 1) * width)));
      return grouped(parts, parts.length > 1 ? keys : undefined);
    };
    this.outputs.push(output);
    this.#builders.set(
      "contributions",
      byOutput((columns) => byKey(names, columns)),
    );
    this.#builders.set(
      "base_value",
      byOutput((columns) => columns[names.length]),
    );
  }
}

export function hasExplanations(names: string[], metadata: Metadata): boolean {
  return rolesOf(names, metadata).some((role) => role === "contributions" || role === "reasons");
}

/** The names that the outputs had before `final_types`. An old file shows only its extra outputs, by its options. */
function rolesOf(names: string[], metadata: Metadata): string[] {
  const roles = names.map((name) => metadata.outputs?.find((each) => each.name === name)?.role);
  if (roles.every((role) => role !== undefined)) return roles;
  const options = optionsIn(metadata);
  const asked = [...EXTRA_OUTPUTS].filter(([, option]) => options[option]).map(([role]) => role);
  const isRenamed = asked.length < names.length && !asked.some((role) => names.includes(role));
  return isRenamed ? [...names.slice(0, names.length - asked.length), ...asked] : names;
}

function noAnswerIn(type: string, noLabel: string): Label {
  if (type === "string") return noLabel;
  if (type === "int64") return -(2n ** 63n);
  return type === "bool" ? 0 : type.startsWith("int") ? -(2 ** (Number(type.slice(3)) - 1)) : Number.NaN;
}

function tensorOf(outputs: Outputs, name: string): Tensor {
  return (outputs.get(name) as Tensor[])[0];
}

function unstacked({ type, data, dims }: Tensor): Tensor[] {
  const size = data.length / dims[0];
  const values = data as Float32Array | Float64Array;
  return range(dims[0]).map((i) => ({ type, data: values.subarray(i * size, (i + 1) * size), dims: dims.slice(1) }));
}

function columnsOf({ type, data, dims }: Tensor): Field[] {
  if (type === "float16") throw new InputError("An output is float16. Export from a sample that has float32.");
  const width = data.length / dims[0];
  return range(width).map((column) => (row) => {
    const value = data[row * width + column];
    if (type === "bool") return value === 1;
    if (typeof value === "bigint") return exact(value);
    return typeof value === "string" || Number.isFinite(value) ? value : null;
  });
}

/** By key if there is one for each. Otherwise a list, or the only part. */
function grouped(parts: Field[], keys: Label[] | null | undefined): Field {
  if (keys?.length === parts.length) return byKey(keys, parts);
  return parts.length === 1 ? parts[0] : (row) => parts.map((part) => part(row));
}

function byKey(keys: Label[], parts: Field[]): Field {
  const texts = keys.map(String);
  return (row) => Object.fromEntries(texts.map((key, i) => [key, parts[i](row)]));
}

function range(length: number): number[] {
  return Array.from({ length }, (_, i) => i);
}
