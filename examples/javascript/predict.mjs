// Usage: node predict.mjs MODEL.onnx < rows.jsonl
// Reads a record from each line of JSON, and prints its results, with the explanations if the file has any.
import { text } from "node:stream/consumers";
import { load } from "skl2onnx-ext";

try {
  const predictor = await load(process.argv[2]);
  const lines = (await text(process.stdin)).split("\n").filter((line) => line.trim());
  const records = lines.map((line) => JSON.parse(line));
  for (const result of await predictor.predict(records, { explain: predictor.canExplain })) {
    console.log(JSON.stringify(result, (_, value) => (typeof value === "bigint" ? String(value) : value)));
  }
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
}
