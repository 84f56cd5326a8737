import fc from "fast-check";
import { afterEach, expect, test, vi } from "vitest";
import { DAY_MS } from "../../input/time.js";
import { openScratchDatabase } from "../db/open.js";
import { RateWindow } from "./rates.js";
import { NO_USAGE, Usage } from "./usage.js";

const DAILY = { requests_per_minute: null, tokens_per_minute: null, tokens_per_day: 100 };
const waitOf = async (usage) => (await usage.windowsOf("k", DAILY)).get("tokens_per_day").waitMs(0, usage.now());
afterEach(() => vi.useRealTimers());

test("a window admits no more than its rate and one overshoot, and its wait is exact", () => {
  const step = fc.record({ pause: fc.nat(250), size: fc.integer({ min: 1, max: 40 }) });
  fc.assert(
    fc.property(fc.integer({ min: 1, max: 20 }), fc.array(step, { maxLength: 60 }), (limit, steps) => {
      const window = new RateWindow(limit, 100);
      let [now, admitted] = [0, 0];
      for (const { pause, size } of steps) {
        const wait = window.waitMs(0, (now += pause));
        if (wait > 0) {
          const copy = RateWindow.restored(window.saved(now), 100, now);
          expect([copy.waitMs(0, now + wait - 1), copy.waitMs(0, now + wait)]).toEqual([1, 0]);
          continue;
        }
        expect(admitted).toBeLessThan(limit * (1 + Math.floor(now / 100)));
        window.add(size, now);
        admitted += size;
      }
    }),
  );
});

test("a lower limit makes no debt of what the old one allowed", () => {
  const window = new RateWindow(1000, 100);
  window.add(900, 0);
  window.setLimit(10, 40);
  expect(window.waitMs(0, 40)).toBe(60);
});

test("servers that share a database count each token once, in any order of adding and syncing", async () => {
  const db = await openScratchDatabase();
  const step = fc.record({ server: fc.nat(2), tokens: fc.nat(9), syncs: fc.boolean() });
  await fc.assert(
    fc.asyncProperty(fc.array(step, { maxLength: 12 }), async (steps) => {
      await db.deleteFrom("usage").execute();
      const servers = Array.from({ length: 3 }, () => new Usage(db, true, () => 0));
      const windows = await Promise.all(servers.map((usage) => usage.windowsOf("k", DAILY)));
      const syncing = [];
      for (const { server, tokens, syncs } of steps) {
        servers[server].add("k", "ann", { requests: 1, prompt_tokens: tokens });
        if (syncs) syncing.push(servers[server].sync());
        await Promise.resolve();
      }
      await Promise.all(syncing);
      for (const usage of [...servers, ...servers]) await usage.sync();
      const total = steps.reduce((sum, { tokens }) => sum + tokens, 0);
      expect(windows.map((each) => each.get("tokens_per_day").saved(0).used)).toEqual([total, total, total]);
      const row = { ...NO_USAGE, key_id: "k", account: "ann", requests: steps.length, prompt_tokens: total };
      expect(await servers[0].list()).toEqual(steps.length > 0 ? [row] : []);
    }),
    { numRuns: 50 },
  );
});

test("what a key used while it had no limit is no debt, on any server, once it has one again", async () => {
  const db = await openScratchDatabase();
  const [busy, idle] = [new Usage(db, true, () => 0), new Usage(db, true, () => 0)];
  for (const usage of [busy, idle]) await waitOf(usage);
  await busy.windowsOf("k", { ...DAILY, tokens_per_day: null });
  busy.add("k", "ann", { completion_tokens: 1_000_000 });
  for (const usage of [busy, idle]) await usage.sync();
  await waitOf(busy);
  busy.add("k", "ann", { completion_tokens: 1 });
  for (const usage of [busy, idle]) await usage.sync();
  expect([await waitOf(busy), await waitOf(idle)]).toEqual([0, 0]);
});

test("counts that could not be stored are shown, and stored later", async () => {
  const db = await openScratchDatabase();
  const usage = new Usage(db, false);
  usage.add("k", "ann", { requests: 1 });
  await db.schema.alterTable("usage").renameTo("away").execute();
  await expect(usage.sync()).rejects.toThrow(/no such table/);
  await db.schema.alterTable("away").renameTo("usage").execute();
  expect(await usage.list("ann")).toMatchObject([{ requests: 1 }]);
  await usage.sync();
  expect(await new Usage(db, false).list()).toMatchObject([{ requests: 1 }]);
});

test("a date that jumps neither frees a key nor locks it for longer, and time while stopped counts", async () => {
  const [db, start] = [await openScratchDatabase(), Date.now()];
  vi.useFakeTimers({ toFake: ["Date"], now: start });
  const usage = new Usage(db, false, () => 0);
  await waitOf(usage);
  usage.add("k", "ann", { completion_tokens: 100 });
  await usage.sync();
  const waitsAt = async (days) => {
    vi.setSystemTime(start + days * DAY_MS);
    return [await waitOf(usage), await waitOf(new Usage(db, false, () => 0))];
  };
  expect(await waitsAt(-365)).toEqual([DAY_MS, DAY_MS]);
  expect(await waitsAt(0.25)).toEqual([DAY_MS, 0.75 * DAY_MS]);
  expect((await waitsAt(365))[0]).toBe(DAY_MS);
});
