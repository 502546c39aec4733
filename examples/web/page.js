// Builds a form from the inputs of model.onnx, which lies beside this file, and shows the outputs for one row.
// Export the file with zipmap=False: JavaScript cannot read a ZipMap.
import * as ort from "onnxruntime-web";

const MODEL = "model.onnx";
ort.env.wasm.numThreads = 1; // threads need headers that a plain file server does not send

// An empty field is a missing value: NaN for a float, and the empty string for text. Other types cannot be missing.
const number = (text) => (text === "" ? NaN : Number(text));
const FLOAT = { type: "number", step: "any" };
const INTEGER = { type: "number", required: true };
const TYPES = {
  float32: { field: FLOAT, array: (texts) => Float32Array.from(texts, number) },
  float64: { field: FLOAT, array: (texts) => Float64Array.from(texts, number) },
  int32: { field: INTEGER, array: (texts) => Int32Array.from(texts, Number) },
  int64: { field: INTEGER, array: (texts) => BigInt64Array.from(texts, (text) => BigInt(text)) },
  bool: { field: { ...INTEGER, min: 0, max: 1 }, array: (texts) => Uint8Array.from(texts, Number) },
  string: { field: { type: "text" }, array: (texts) => texts },
};

const form = document.querySelector("form");
const [fields, status, outputs] = ["fields", "status", "outputs"].map((id) => document.getElementById(id));

// Names and labels come from the file, so they are only ever set as text.
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

// Adds a field for each column of an input of shape [n] or [n, columns]. Returns a function that reads its tensor.
function addInput({ name, type, shape }) {
  if (!(type in TYPES)) throw new Error(`the input ${name} has the type ${type}, which this example does not fill`);
  const width = shape[1] ?? 1;
  const boxes = Array.from({ length: width }, (_, column) => {
    const label = element("label", { textContent: width === 1 ? name : `${name}[${column}]` });
    return fields.appendChild(label).appendChild(element("input", TYPES[type].field));
  });
  return () => new ort.Tensor(type, TYPES[type].array(boxes.map((box) => box.value)), [1, ...shape.slice(1)]);
}

async function predict(session, readers) {
  const results = await session.run(Object.fromEntries(readers.map(([name, read]) => [name, read()])));
  for (const name of session.outputNames) {
    const values = Array.from(results[name].data, String); // an integer label comes as a BigInt
    outputs.append(element("dt", { textContent: name }), element("dd", { textContent: values.join(", ") }));
  }
}

try {
  const session = await ort.InferenceSession.create(MODEL);
  if (!session.outputMetadata.every((output) => output.isTensor)) {
    throw new Error("an output is not a tensor. Export with zipmap=False");
  }
  const readers = session.inputMetadata.map((input) => [input.name, addInput(input)]);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    outputs.replaceChildren();
    status.textContent = "";
    predict(session, readers).catch((error) => (status.textContent = `Cannot predict: ${error.message ?? error}`));
  });
  form.hidden = false;
  status.textContent = "";
} catch (error) {
  status.textContent = `Cannot load ${MODEL}: ${error.message ?? error}`;
}
