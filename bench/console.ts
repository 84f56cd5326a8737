import type { Page } from "playwright-core";
import { launchChromium } from "./chromium.js";
import { crowdedId, fillDataFolder } from "./crowded-data.js";
import { withServer } from "./server.js";

const WHEEL_STEPS = 150;
const JUMPS = 25;

/** Browsers report only tasks of over 50 ms. */
const WATCH_TASKS = `window.tasks = [];
  new PerformanceObserver((list) => tasks.push(...list.getEntries().map(({ duration }) => duration))).observe({ type: "longtask" });`;

async function longestTaskMs(page: Page): Promise<number> {
  await page.waitForTimeout(300);
  return Math.max(0, ...(await page.evaluate<number[]>("tasks.splice(0)")));
}

/** Turns the wheel, then drags the scroll bar over the whole length. */
async function scroll(page: Page, selector: string, wheel: number): Promise<object> {
  const loadingTaskMs = await longestTaskMs(page);
  await page.hover(selector);
  for (let step = 0; step < WHEEL_STEPS; step++) await page.mouse.wheel(0, wheel);
  for (let jump = 0; jump <= JUMPS; jump++) {
    await page.evaluate(
      `{ const list = document.querySelector("${selector}"); list.scrollTop = list.scrollHeight * ${jump / JUMPS}; }`,
    );
    await page.waitForTimeout(50);
  }
  return { loadingTaskMs, scrollingTaskMs: await longestTaskMs(page) };
}

/** The longest task of the page, where 0 means that none took 50 ms. */
export function benchmarkConsole(size: { submissions: number; logLines: number }): Promise<Record<string, object>> {
  return withServer(
    async ({ client: { url } }) => {
      const browser = await launchChromium();
      try {
        const page = await browser.newPage({ viewport: { width: 1280, height: 900 } });
        await page.addInitScript(WATCH_TASKS);
        await page.goto(url);
        await page.getByRole("rowheader").first().waitFor();
        const board = await scroll(page, ".board-rows", 300);
        await page.goto(`${url}/#/submissions/${crowdedId(0)}`);
        await page.getByText(`${size.logLines.toLocaleString("en")} lines`).waitFor();
        return {
          setup: { submissions: size.submissions, logLines: size.logLines },
          board,
          log: await scroll(page, ".log", -300),
        };
      } finally {
        await browser.close();
      }
    },
    { fill: (data) => fillDataFolder(data, size) },
  );
}
