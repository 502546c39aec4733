// Builds a form from the input contract of model.onnx, which lies beside this file, and shows the results for one row.
import { load } from "skl2onnx-ext";

const MODEL = "model.onnx";
const form = document.querySelector("form");
const [fields, status, results, chart] = ["fields", "status", "results", "reasons"].map((id) =>
  document.getElementById(id),
);

// Names, categories and labels come from the file, so they are only ever set as text.
function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// The attributes of a column's field, a hint beside it, and the way from its text to a value.
function fieldFor({ kind, type, zone, dateFormat }) {
  const number = { type: "number", step: "any", parse: Number };
  if (type === "bool") return { type: "checkbox" };
  if (kind === "duration") return { ...number, hint: "milliseconds" };
  if (kind === "date") {
    const date = { type: "datetime-local", step: 1, parse: String };
    return zone ? { ...date, hint: "in your time zone", parse: (text) => new Date(text) } : date;
  }
  if (type.includes("int")) {
    return { type: "number", required: true, parse: (text) => (/^-?\d+$/.test(text) ? BigInt(text) : Number(text)) };
  }
  return kind === "number" ? number : { type: "text", hint: dateFormat, parse: String };
}

// Returns a function that reads the field's value.
function addField(column) {
  if (!column.used) return () => null;
  const { hint = "", parse, ...attributes } = fieldFor(column);
  const id = `field-${fields.childElementCount}`;
  const input = element("input", { id, name: column.name, ...attributes });
  fields.append(element("label", { htmlFor: id }, column.name), input, element("small", {}, hint));
  if (column.categories.length) {
    const list = fields.appendChild(element("datalist", { id: `${id}-categories` }));
    for (const value of column.categories) list.append(element("option", { value }));
    input.setAttribute("list", list.id);
  }
  return () => (!parse ? input.checked : input.value === "" ? null : parse(input.value));
}

// Returns a function that reads the whole row.
function addFields({ columns, hasNames, metadata: { offset } }) {
  const readers = columns.map(addField);
  const offsets = (offset?.default ?? []).map((_, i) =>
    addField({ name: `offset ${i}`, kind: "number", type: "float64", used: true, categories: [] }),
  );
  return () => {
    const [values, added] = [readers, offsets].map((each) => each.map((read) => read()));
    if (!hasNames) return [...values, ...added];
    const entries = columns.map(({ name }, i) => [name, values[i]]);
    return Object.fromEntries(offset ? [...entries, [offset.name, added]] : entries);
  };
}

function shown(value) {
  if (value === null) return "no answer";
  if (typeof value === "number" && !Number.isInteger(value)) return String(Number(value.toPrecision(6)));
  if (typeof value !== "object") return String(value);
  const entries = Object.entries(value).map(([key, each]) => [element("dt", {}, key), element("dd", {}, shown(each))]);
  return element("dl", {}, ...entries.flat());
}

// Each bar starts at the axis in the middle, and the longest reaches the edge.
function drawReasons(reasons) {
  const largest = Math.max(...reasons.map(({ value }) => Math.abs(value))) || 1;
  const rows = reasons.map(({ column, value }) => {
    const width = (50 * Math.abs(value)) / largest;
    const bar = element("div", { className: value < 0 ? "bar negative" : "bar" });
    Object.assign(bar.style, { width: `${width}%`, marginLeft: `${value < 0 ? 50 - width : 50}%` });
    const amount = element("td", { className: "amount" }, `${value > 0 ? "+" : ""}${value.toPrecision(3)}`);
    return element(
      "tr",
      {},
      element("th", { scope: "row" }, column),
      element("td", { className: "axis" }, bar),
      amount,
    );
  });
  chart.tBodies[0].replaceChildren(...rows);
  chart.hidden = !rows.length;
}

async function predict(predictor, row) {
  const [result] = await predictor.predict([row], { explain: predictor.canExplain });
  const { reasons, ...others } = result;
  const hasReasons = predictor.metadata.outputs?.some(({ role }) => role === "reasons");
  if (hasReasons) drawReasons(reasons ?? []);
  results.append(shown(hasReasons ? others : result));
}

try {
  const predictor = await load(MODEL);
  const readRow = addFields(predictor);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    results.replaceChildren();
    chart.hidden = true;
    status.textContent = "";
    predict(predictor, readRow()).catch((error) => {
      status.textContent = error.message;
    });
  });
  form.hidden = false;
  status.textContent = "";
} catch (error) {
  status.textContent = `Cannot load ${MODEL}: ${error.message}`;
}
