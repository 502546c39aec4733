// Answers the requests of .ci/clients.py, in Node and in the browser. A large integer travels as {"$integer": digits}.
import { InputError, load } from "skl2onnx-ext";

export async function answersTo(text, folder) {
  const answers = [];
  for (const { file, requests } of JSON.parse(text, (_, value) => (value?.$integer ? BigInt(value.$integer) : value))) {
    const predictor = await load(`${folder}/${file}`, { threads: 1 });
    const own = [];
    for (const { records, explain } of requests) {
      try {
        own.push({ results: await predictor.predict(records, { explain }) });
      } catch (error) {
        if (!(error instanceof InputError)) throw error;
        own.push({ error: error.message });
      }
    }
    answers.push(own);
    await predictor.release();
  }
  return JSON.stringify(answers, (_, value) => (typeof value === "bigint" ? { $integer: String(value) } : value));
}
