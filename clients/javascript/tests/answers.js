// Answers the requests of .ci/clients.py, in Node and in the browser. A large integer travels as {"$integer": digits}.
import { InputError, load } from "skl2onnx-ext";

async function answer(predictor, { records, explain }) {
  try {
    return { results: await predictor.predict(records, { explain }) };
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    return { error: error.message };
  }
}

// A file's requests are all made at once, because a page may do that too.
export async function answersTo(text, folder) {
  const answers = [];
  for (const { file, requests } of JSON.parse(text, (_, value) => (value?.$integer ? BigInt(value.$integer) : value))) {
    const predictor = await load(`${folder}/${file}`, { threads: 1 });
    answers.push(await Promise.all(requests.map((request) => answer(predictor, request))));
    await predictor.release();
  }
  return JSON.stringify(answers, (_, value) => (typeof value === "bigint" ? { $integer: String(value) } : value));
}
