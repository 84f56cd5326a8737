import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { atEnd } from "../../../../test/support/fixtures.js";
import { isRunning } from "../../../../test/support/processes.js";
import { silentLog } from "../../../../test/support/server.js";
import { LocalRuntime } from "./runtime.js";

const workerProgram = fileURLToPath(new URL("../../../../test/support/stand-in-worker.js", import.meta.url));

function setUp(options) {
  const runtime = new LocalRuntime({ log: silentLog, workerProgram, maxMemoryBytes: 100, ...options });
  atEnd(() => runtime.close());
  return {
    runtime,
    acquire: (key, memoryBytes = 40, signal = new AbortController().signal) =>
      runtime.acquire({ key, label: key, modelPath: key, options: { cacheBytes: 0 }, memoryBytes }, signal),
    loaded: (...keys) => keys.filter((key) => runtime.describe(key).startsWith("ready")),
    pidOf: (key) => Number(/process (\d+)/.exec(runtime.describe(key))[1]),
  };
}

test("requests that arrive together share one worker", async () => {
  const { acquire } = setUp();
  const [first, second] = await Promise.all([acquire("a"), acquire("a")]);
  expect(first.token).toBe(second.token);
});

test("the worker that has been idle longest makes room", async () => {
  const { acquire, loaded } = setUp();
  for (const key of ["a", "b", "a", "c"]) (await acquire(key)).release(true);
  expect(loaded("a", "b", "c")).toEqual(["a", "c"]);
});

test("a busy worker is never evicted: the load waits for it, and can be cancelled", async () => {
  const { acquire, loaded } = setUp();
  const busy = await acquire("a", 80);
  const leaving = new AbortController();
  const [cancelled, waiting] = [acquire("b", 40, leaving.signal), acquire("c")];
  leaving.abort();
  await expect(cancelled).rejects.toThrow(/aborted/);
  expect(loaded("a", "b", "c")).toEqual(["a"]);
  busy.release(true);
  await waiting;
  expect(loaded("a", "b", "c")).toEqual(["c"]);
});

test.each([
  ["the limit", {}, 101, /b needs 101 B of memory, and 100 B can be freed/],
  ["what the system has free", { availableBytes: () => 45 }, 90, /b needs 90 B of memory, and 85 B can be freed/],
])("a worker that can never fit %s is refused, and evicts nothing", async (_, options, bytes, message) => {
  const { acquire, loaded } = setUp(options);
  (await acquire("a")).release(true);
  await expect(acquire("b", bytes)).rejects.toThrow(message);
  expect(loaded("a")).toEqual(["a"]);
});

test.each([
  ["grows with the machine", { maxMemoryBytes: 10_000 }, 130],
  ["takes little of a full one", { maxMemoryBytes: 10_000, availableBytes: () => 116 }, 102],
  ["can be set", { cacheBytes: 5 }, 95],
])("a worker's cache %s", async (_, options, memoryBytes) => {
  const { runtime } = setUp(options);
  await runtime.acquire({ key: "a", options: { cacheBytes: 10 }, memoryBytes: 100 }, new AbortController().signal);
  expect(runtime.loaded()).toMatchObject([{ memoryBytes }]);
});

test("two workers that fit together end up loaded together, though one had taken a larger cache", async () => {
  const { runtime, loaded } = setUp({ maxMemoryBytes: 1000 });
  for (const key of ["a", "b", "a"]) {
    const spec = { key, options: { cacheBytes: 10 }, memoryBytes: 500 };
    (await runtime.acquire(spec, new AbortController().signal)).release(true);
  }
  expect(loaded("a", "b")).toEqual(["a", "b"]);
});

test("an unwanted worker finishes its requests first, and is gone before its successor starts", async () => {
  const { runtime, acquire, pidOf } = setUp();
  const handle = await acquire("a");
  const old = pidOf("a");
  await runtime.retain(async () => new Set());
  expect(isRunning(old)).toBe(true);
  handle.release(true);
  await acquire("a");
  expect([isRunning(old), pidOf("a") === old]).toEqual([false, false]);
});

test("a worker that never becomes ready is reported with its last output", async () => {
  await expect(setUp({ loadTimeoutMs: 1500 }).acquire("hang")).rejects.toThrow(
    /still loading after 1.5 s; its last output was: loading tensors/,
  );
});

test("a worker that keeps crashing is given a rest", async () => {
  let now = 0;
  const { acquire } = setUp({ now: () => now });
  for (let crash = 0; crash < 3; crash++) {
    await expect(acquire("crash")).rejects.toThrow(/did not become ready: it exited with code 3.*loading tensors/);
  }
  await expect(acquire("crash")).rejects.toThrow(/unhealthy after 3 crashes in a row.*code 3.*Try again in 5 s/);
  now += 5000;
  await expect(acquire("crash")).rejects.toThrow(/did not become ready/);
  await expect(acquire("crash")).rejects.toThrow(/Try again in 10 s/);
});
