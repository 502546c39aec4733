/** Reads and prunes an ONNX file. onnxruntime's JavaScript packages show no metadata, and give only tensors. */
import { concatenate, encode, type Field, Message } from "./protobuf.js";

// The numbers of the fields in onnx.proto.
const MODEL = { graph: 7, metadata: 14, function: 25 };
const GRAPH = { node: 1, initializer: 5, input: 11, output: 12, valueInfo: 13 };
const NODE = { input: 1, output: 2, operator: 4, attribute: 5 };
const ATTRIBUTE = { graph: 6 };
const FUNCTION = { name: 1, node: 7 };
const TENSOR = { name: 8 };
const VALUE_INFO = { name: 1, type: 2 };
const TYPE = { tensor: 1 };
const TENSOR_TYPE = { element: 1, shape: 2 };
const SHAPE = { dimension: 1 };
const DIMENSION = { value: 1 };
const ENTRY = { key: 1, value: 2 };

/** In the order of ONNX's numbers for them, from 1. */
const ELEMENT_TYPES = "float32 uint8 int8 uint16 int16 int32 int64 string bool float16 float64 uint32 uint64".split(
  " ",
);
/** They only pack tensors into something that JavaScript cannot read. */
const PACKING_OPERATORS = ["ZipMap", "SequenceConstruct"];

export interface Input {
  name: string;
  type: string;
  /** With 0 for an open length. */
  shape: number[];
}

export interface Pruned {
  bytes: Uint8Array;
  /** For each output that was asked for, the names of the tensors that it consists of. */
  tensors: string[][];
}

export class OnnxFile {
  readonly inputs: Input[];
  readonly outputs: string[];
  readonly #model: Message;
  readonly #graph: Message;

  constructor(bytes: Uint8Array) {
    this.#model = new Message(bytes);
    this.#graph = this.#model.message(MODEL.graph);
    const constants = new Set(this.#graph.messages(GRAPH.initializer).map((each) => each.text(TENSOR.name)));
    const inputs = this.#graph.messages(GRAPH.input).map(asInput);
    this.inputs = inputs.filter((each) => !constants.has(each.name));
    this.outputs = outputsOf(this.#graph);
    if (!this.outputs.length) throw new Error("It has no outputs.");
  }

  metadata(key: string): string | undefined {
    const entries = this.#model.messages(MODEL.metadata);
    return entries.find((entry) => entry.text(ENTRY.key) === key)?.text(ENTRY.value);
  }

  /**
   * The file without all that these outputs do not need, because onnxruntime runs every node whatever is fetched.
   * Each tensor gets a new name: onnxruntime uses those as keys of objects, where `__proto__` would get lost.
   */
  pruned(outputs: string[]): Pruned {
    const nodes = this.#graph.all(GRAPH.node).map((field) => ({ field, node: new Message(field.content) }));
    const packing = nodes.filter(({ node }) => PACKING_OPERATORS.includes(node.text(NODE.operator)));
    const unpacked = new Map(packing.map(({ node }) => [node.text(NODE.output), node.texts(NODE.input)]));
    const sources = outputs.map((name) => unpacked.get(name) ?? [name]);
    const tensors = sources.map((names, i) => names.map((_, j) => `client output ${i}.${j}`));

    const functions = this.#model.messages(MODEL.function);
    const needed = new Set([...sources.flat(), ...functions.flatMap(operatorsOf)]);
    const live = new Set<Field>();
    for (const { field, node } of nodes.reverse()) {
      if (!node.texts(NODE.output).some((name) => name && needed.has(name))) continue;
      live.add(field);
      addNamesUsedBy(node, needed);
    }
    const isNeeded = (field: Field, name: number) => needed.has(new Message(field.content).text(name));
    const graph = this.#graph.fields.filter((field) => {
      if (field.number === GRAPH.node) return live.has(field);
      if (field.number === GRAPH.initializer) return isNeeded(field, TENSOR.name);
      return field.number === GRAPH.valueInfo ? isNeeded(field, VALUE_INFO.name) : field.number !== GRAPH.output;
    });
    const added = sources.flatMap((names, i) => names.flatMap((name, j) => outputFields(name, tensors[i][j])));
    const rest = this.#model.fields.filter((field) =>
      field.number === MODEL.function ? isNeeded(field, FUNCTION.name) : field.number !== MODEL.graph,
    );
    const newGraph = encode(MODEL.graph, [...graph.map((field) => field.encoded), ...added]);
    return { bytes: concatenate([...rest.map((field) => field.encoded), newGraph]), tensors };
  }
}

function asInput(info: Message): Input {
  const tensor = info.message(VALUE_INFO.type).message(TYPE.tensor);
  const dimensions = tensor.message(TENSOR_TYPE.shape).messages(SHAPE.dimension);
  return {
    name: info.text(VALUE_INFO.name),
    type: ELEMENT_TYPES[tensor.integer(TENSOR_TYPE.element) - 1] ?? "unknown",
    shape: dimensions.map((each) => Math.max(each.integer(DIMENSION.value), 0)),
  };
}

function outputsOf(graph: Message): string[] {
  return graph.messages(GRAPH.output).map((each) => each.text(VALUE_INFO.name));
}

function operatorsOf(definition: Message): string[] {
  return definition.messages(FUNCTION.node).map((node) => node.text(NODE.operator));
}

/** The values that it and its subgraphs read, and their operators, which may be functions of the file. */
function addNamesUsedBy(node: Message, names: Set<string>): void {
  for (const name of [...node.texts(NODE.input), node.text(NODE.operator)]) names.add(name);
  for (const graph of node.messages(NODE.attribute).flatMap((each) => each.messages(ATTRIBUTE.graph))) {
    for (const name of outputsOf(graph)) names.add(name);
    for (const inner of graph.messages(GRAPH.node)) addNamesUsedBy(inner, names);
  }
}

/** onnxruntime infers the type of an output that declares none. */
function outputFields(source: string, name: string): Uint8Array[] {
  const identity = [encode(NODE.input, source), encode(NODE.output, name), encode(NODE.operator, "Identity")];
  return [encode(GRAPH.node, identity), encode(GRAPH.output, [encode(VALUE_INFO.name, name)])];
}
