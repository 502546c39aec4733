// Usage: node consumer.js FOLDER
// A user of the tarball and its types. It tests what the shared records cannot ask in JSON.
import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test } from "node:test";
import { type Classification, InputError, load, RejectedRowError } from "skl2onnx-ext";

interface Order {
  placed: string | Date;
  plan: string;
  town: string | null;
  "unit price": number;
  items: number | bigint;
  gift: boolean;
}

const fileOf = (name: string) => `${process.argv[2]}/${name}.onnx`;
const orders = await load<Classification<string>>(fileOf("orders"));
const order: Order = {
  placed: "2024-07-01T09:30:00+02:00",
  plan: "plus",
  town: null,
  "unit price": 7.5,
  items: 3,
  gift: false,
};

test("results have their types", async () => {
  const [{ label, probabilities }] = await orders.predict([order]);
  assert.equal(probabilities[label], Math.max(...Object.values(probabilities)));
  // @ts-expect-error: a classifier has no prediction
  assert.equal((await orders.predict(order))[0].prediction, undefined);
});

test("NaN is missing, a BigInt is an integer, and a typed array is a row", async () => {
  assert.deepEqual(await orders.predict({ ...order, town: Number.NaN, items: 3n }), await orders.predict(order));
  const predictor = await load(fileOf("transformer"));
  assert.deepEqual(
    await predictor.predict([Float32Array.of(1, 2, 3, 4, 5)]),
    await predictor.predict([[1, 2, 3, 4, 5]]),
  );
});

test("a Date is read on the clock of the model's zone, and refused if it has none", async () => {
  const instants = ["2024-03-31T00:59Z", "2024-03-31T01:00Z", "2024-10-27T00:30Z", "2024-10-27T01:30Z"];
  const rows = instants.map((text) => ({ when: new Date(text) }));
  const results = await (await load<{ hour: number }>(fileOf("clock_in_oslo"))).predict(rows);
  assert.deepEqual(
    results.map((each) => each.hour),
    [1, 3, 2, 2],
  );
  await assert.rejects((await load(fileOf("clock"))).predict(rows), { row: 0, column: "when" });
});

test("a value that JavaScript may have changed is refused", async () => {
  const changes = [{ items: 2 ** 53 }, { town: undefined }, { town: "\ud800" }, { placed: new Date("no date") }];
  for (const change of changes) {
    await assert.rejects(orders.predict([order, { ...order, ...change }]), { row: 1, column: Object.keys(change)[0] });
  }
});

test("the error has the first rejected row of a large batch", async () => {
  const rows = Array.from({ length: 5000 }, (_, i) => ({ ...order, plan: i < 4500 ? "plus" : "gold" }));
  const error: unknown = await orders.predict(rows).catch((error) => error);
  assert.ok(error instanceof RejectedRowError && error instanceof InputError);
  assert.deepEqual([error.row, error.column], [4500, "plan"]);
  assert.match(error.message, /'plan' is "gold"/);
});

test("a file that fixes the size of a batch takes any number of rows", async () => {
  const predictor = await load(fileOf("fixed_batch"));
  const rows = [-2, -1, 1, 2].map((each) => [each, each, each, each, each]);
  const [all, last] = [await predictor.predict(rows), await predictor.predict(rows.slice(1))];
  assert.deepEqual(all.slice(1), last);
});

test("a damaged file is refused with the cause", async () => {
  const bytes = await readFile(fileOf("orders"));
  const changed = (old: string, text: string) => Buffer.from(bytes.toString("latin1").replaceAll(old, text), "latin1");
  for (const damaged of [new Uint8Array(), Buffer.from("<!doctype html>"), bytes.subarray(0, bytes.length >> 1)]) {
    await assert.rejects(load(damaged), { name: "InputError", message: /does not load/ });
  }
  await assert.rejects(load(changed('"format":1', '"format":2')), /Upgrade/);
  await assert.rejects(load(changed("skl2onnx_ext", "another_tool")), /Export the model with skl2onnx_ext/);
  await assert.rejects(load(changed("Europe/Oslo", "Europe/Odda")), /time zone/);
});

test("a predictor says that it cannot explain, and that it is released", async () => {
  const predictor = await load(fileOf("orders"));
  await assert.rejects(predictor.predict(order, { explain: true }), /no explanations/);
  await predictor.release();
  await assert.rejects(predictor.predict(order), /released/);
});
