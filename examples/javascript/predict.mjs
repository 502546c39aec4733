// Usage: node predict.mjs node|web MODEL.onnx < rows.tsv
// Reads tab-separated rows in the order of the model's columns. Prints each row's outputs, tab-separated.
import { readFileSync } from "node:fs";

const [runtime, path] = process.argv.slice(2);
const ort = await import(runtime === "web" ? "onnxruntime-web" : "onnxruntime-node");
if (runtime === "web") ort.env.wasm.numThreads = 1;

// An empty cell is a missing value: NaN for a number, and the empty string for text.
function number(cell) {
  if (cell !== "" && Number.isNaN(Number(cell))) throw new Error(`${JSON.stringify(cell)} is not a number`);
  return cell === "" ? NaN : Number(cell);
}
const arrayOf = {
  float32: (cells) => Float32Array.from(cells, number),
  float64: (cells) => Float64Array.from(cells, number),
  int64: (cells) => BigInt64Array.from(cells, (cell) => BigInt(cell)),
  bool: (cells) => Uint8Array.from(cells, Number),
  string: (cells) => cells,
};

// In a browser, pass the model's URL in place of its bytes.
const session = await ort.InferenceSession.create(readFileSync(path));
const rows = readFileSync(0, "utf8").replace(/\r?\n$/, "").split(/\r?\n/).map((line) => line.split("\t"));

const feeds = {};
let first = 0;
for (const { name, type, shape } of session.inputMetadata) {
  const width = shape[1] ?? 1; // the shape is [n, columns] or [n]
  const cells = rows.flatMap((row) => row.slice(first, first + width));
  feeds[name] = new ort.Tensor(type, arrayOf[type](cells), [rows.length, ...shape.slice(1)]);
  first += width;
}

const outputs = await session.run(feeds);
rows.forEach((_, row) => {
  const cells = session.outputNames.flatMap((name) => {
    const { data } = outputs[name]; // an integer label comes as a BigInt
    const width = data.length / rows.length;
    return Array.from(data.slice(row * width, (row + 1) * width), String);
  });
  console.log(cells.join("\t"));
});
