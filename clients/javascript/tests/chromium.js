// Usage: node chromium.js CHROMIUM SITE answer|fill < request.json
// `answer` runs answers.js in the example page. `fill` types rows into its form, and prints what it then shows.
import { text } from "node:stream/consumers";
import { chromium } from "playwright-core";

const [executablePath, site, task] = process.argv.slice(2);

async function open(page, file) {
  await page.route("**/model.onnx", (route) => route.continue({ url: `${site}/models/${file}` }));
  await page.goto(`${site}/examples/web/`);
  await page.getByRole("button").waitFor();
}

async function answer(page, cases) {
  await open(page, "orders.onnx");
  return page.evaluate(async (cases) => (await import("/tests/answers.js")).answersTo(cases, "/models"), cases);
}

function readPage() {
  const all = (selector, read) => Array.from(document.querySelectorAll(selector), read);
  const offered = all("input[list]", (input) => [input.name, Array.from(input.list.options, (each) => each.value)]);
  const bars = all("#reasons .bar", (bar) => bar.getBoundingClientRect());
  return {
    status: document.getElementById("status").textContent,
    offered: Object.fromEntries(offered),
    values: all("#results dt", (term) => [term.textContent, term.nextElementSibling.textContent]),
    reasons: all("#reasons th", (name, i) => ({ column: name.textContent, left: bars[i].left, right: bars[i].right })),
  };
}

async function fill(page, request) {
  const { file, rows } = JSON.parse(request);
  await open(page, file);
  const shown = [];
  for (const row of rows) {
    for (const [name, value] of Object.entries(row)) {
      const field = page.getByLabel(name, { exact: true });
      await (typeof value === "boolean" ? field.setChecked(value) : field.fill(String(value ?? "")));
    }
    await page.getByRole("button").click();
    await page.locator("#results dd, #status:not(:empty)").first().waitFor();
    shown.push(await page.evaluate(readPage));
  }
  return JSON.stringify(shown);
}

// Playwright adds --headless and a fresh profile. Chromium cannot start its sandbox as root.
const browser = await chromium.launch({
  executablePath,
  chromiumSandbox: process.getuid?.() !== 0,
  args: [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
  ],
});
const page = await browser.newPage({ timezoneId: "America/New_York" });
try {
  page.on("pageerror", console.error);
  console.log(await { answer, fill }[task](page, await text(process.stdin)));
} catch (error) {
  console.error(`The page says: ${await page.locator("#status").textContent()}`);
  throw error;
} finally {
  await browser.close();
}
