import fc from "fast-check";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { DAY_MS, HOUR_MS } from "../../input/time.js";
import { enqueue } from "../tasks/queue.js";
import { Clock, probationMs, SLACK_MS } from "./clock.js";
import { openScratchDatabase } from "./open.js";

const YEAR_MS = 365 * DAY_MS;
let db, clock, monotonicMs;

async function start() {
  await clock?.stop(db);
  clock = new Clock();
  await clock.start(db, (error) => expect.fail(error));
}
const step = (ms) => vi.setSystemTime(Date.now() + ms);
/** The server runs for `ms`, and then ticks once. */
async function run(ms = 0) {
  monotonicMs += ms + 1000;
  step(ms);
  await vi.advanceTimersByTimeAsync(1000);
}

beforeEach(async () => {
  vi.useFakeTimers({ toFake: ["Date", "setInterval", "clearInterval"] });
  [db, clock, monotonicMs] = [await openScratchDatabase(), undefined, 0];
  vi.spyOn(process.hrtime, "bigint").mockImplementation(() => BigInt(monotonicMs) * 1_000_000n);
  await start();
});
afterEach(() => void vi.useRealTimers().restoreAllMocks());

test("through sleeps, restarts and wrong clocks that are corrected, the true time lies between its two readings", async () => {
  const event = fc.oneof(
    fc.record({ run: fc.constantFrom(0, 60_000, HOUR_MS) }),
    fc.record({ sleep: fc.constantFrom(HOUR_MS, 30 * DAY_MS), restarts: fc.boolean() }),
    fc.record({ wrong: fc.constantFrom(-YEAR_MS, -HOUR_MS, HOUR_MS, YEAR_MS), restarts: fc.boolean() }),
  );
  const property = fc.asyncProperty(fc.array(event, { maxLength: 20 }), async (events) => {
    for (const { run: ranMs = 0, sleep = 0, wrong = 0, restarts } of events) {
      const [running, earliest] = [clock.running() - monotonicMs, clock.earliest()];
      step(sleep + wrong);
      if (restarts) await start();
      await run(wrong ? 10_000 : ranMs);
      expect(clock.earliest()).toBeLessThanOrEqual(Date.now() - wrong);
      step(-wrong);
      await run();
      expect([clock.running() - monotonicMs, clock.latest()]).toEqual([running, Date.now()]);
      expect(clock.earliest()).toBeGreaterThan(earliest);
    }
    for (let day = 0; day < 2; day++) for (const ms of [7 * DAY_MS, 0]) await run(ms);
    expect(clock.earliest()).toBe(Date.now());
  });
  await fc.assert(property, { numRuns: 60 });
});

test("a month without running is believed after hours of it, which add up over restarts", async () => {
  step(30 * DAY_MS);
  for (let hour = 0; hour < 7; hour++) {
    await start();
    await run(HOUR_MS);
    expect(Date.now() - clock.earliest()).toBe(30 * DAY_MS);
  }
  await run(HOUR_MS);
  expect(clock.earliest()).toBe(Date.now());
});

test("once a clock has been set back for good, stamps keep their order, and sleeps still count", async () => {
  const before = clock.latest();
  step(-YEAR_MS);
  expect(clock.latest()).toBe(before);
  await run();
  step(8 * HOUR_MS);
  await run();
  await run(probationMs(8 * HOUR_MS));
  expect(clock.earliest() - before).toBeGreaterThan(8 * HOUR_MS);
  expect(clock.earliest() - before).toBeLessThan(9 * HOUR_MS);
  expect(clock.toWall(clock.latest())).toBe(Date.now());
});

test.each([YEAR_MS, -YEAR_MS])("data from before there was a clock is not aged by a start %d ms off", async (ms) => {
  await clock.stop(db);
  const created_at = Date.now();
  await db.deleteFrom("clock").execute();
  await db
    .insertInto("task_logs")
    .values({ kind: "build", subject: "a", level: "INFO", entry: "", created_at })
    .execute();
  await enqueue(db, "build", "a", { dueAt: created_at });
  clock = undefined;
  step(ms);
  await start();
  expect(Math.abs(clock.earliest() - created_at)).toBeLessThan(SLACK_MS);
  expect(clock.running()).toBeGreaterThanOrEqual(created_at);
});
