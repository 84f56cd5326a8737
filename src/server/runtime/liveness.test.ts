// The programs here are stand-ins for workers: each is silent in its own way.
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { expect, test } from "vitest";
import { atEnd, scratch } from "../../../test/support/fixtures.js";
import { listenOnLoopback } from "../../worker/operations-server.js";
import { PodWatch } from "./kubernetes/pod-watch.js";
import { becomesFrozen } from "../../protocol/liveness.js";
import { Child } from "./local/child.js";

const liveness = { looks: 10, intervalMs: 50 };

async function endOf(source) {
  const program = join(scratch(), "program.cjs");
  writeFileSync(program, source);
  const child = new Child(program, {}, { backend: "cpu", liveness });
  const events = [];
  for await (const event of child.events) events.push(event);
  return { events, cause: await child.ended };
}

test("only misses in a row count", async () => {
  const signs = [false, false, true, false, false, true, false, false, false, true];
  const looking = becomesFrozen(() => signs.shift(), { looks: 3, intervalMs: 1 }, new AbortController().signal);
  expect([await looking, signs]).toEqual([true, [true]]);
});

test.concurrent.each([
  ["computes in silence", "for (const end = Date.now() + 1500; Date.now() < end; );", "exited with code 0"],
  [
    "only waits, with a heartbeat",
    `setInterval(() => console.log('{"type":"heartbeat"}'), 20); setTimeout(process.exit, 1500)`,
    "exited with code 0",
  ],
  [
    "is deadlocked",
    "Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0)",
    "was frozen, with no heartbeat and no processor time for 0.5 s, and was ended",
  ],
  [
    "says that its engine is stuck",
    `setInterval(() => console.log('{"type":"heartbeat","stuck":"was stuck"}'), 20)`,
    "was stuck, and was ended",
  ],
])("a child that %s", async (_, source, cause) => {
  expect(await endOf(source)).toEqual({ events: [], cause });
});

test("a pod is frozen only once it answers no ping", async () => {
  let pings = 0;
  const pod = createServer((_, response) => ++pings <= 2 * liveness.looks && response.end());
  atEnd(() => pod.close().closeAllConnections());
  const { frozen } = new PodWatch(liveness).hold(`http://127.0.0.1:${await listenOnLoopback(pod)}`);
  await once(frozen, "abort");
  expect(pings).toBe(2 * liveness.looks + 1);
});
