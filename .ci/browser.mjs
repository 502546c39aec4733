// Usage: node browser.mjs NODE_MODULES CHROMIUM URL < rows.json
// Types each row into the example page, and prints the outputs that it shows as JSON.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { resolve } from "node:path";

const [modules, executablePath, url] = process.argv.slice(2);
const { chromium } = createRequire(import.meta.url)(resolve(modules, "playwright-core"));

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
const page = await browser.newPage();
try {
  page.on("pageerror", console.error);
  await page.goto(url);
  const shown = [];
  for (const row of JSON.parse(readFileSync(0, "utf8"))) {
    for (const [name, text] of Object.entries(row)) await page.getByLabel(name, { exact: true }).fill(text);
    await page.getByRole("button").click();
    await page.locator("dd").first().waitFor();
    shown.push(await page.locator("dd").allTextContents());
  }
  console.log(JSON.stringify(shown));
} catch (error) {
  console.error(`The page says: ${await page.locator("#status").textContent()}`);
  throw error;
} finally {
  await browser.close();
}
