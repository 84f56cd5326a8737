import { once } from "node:events";
import { expect, test } from "vitest";
import { Activity } from "./activity.js";

const { signal } = new AbortController();

test("quiet work gives way to a request, not to lesser work, and starts again afterwards", async () => {
  const [activity, events] = [new Activity(), []];
  const outcome = await activity.whenQuiet({ from: "check", patienceMs: 60_000, signal }, async (disturbed) => {
    events.push("start");
    activity.begin("background");
    if (events.length > 1) return disturbed.aborted;
    setImmediate(() => {
      const end = activity.begin("request");
      setTimeout(() => (events.push("answered"), end(), end()), 1200);
    });
    await once(disturbed, "abort");
    throw disturbed.reason;
  });
  expect([outcome, events]).toEqual([{ result: false }, ["start", "answered", "start"]]);
});

test("it gives up on a server that stays busy, and passes its own errors on", async () => {
  const activity = new Activity();
  const fail = () => Promise.reject(new Error("Its own"));
  activity.begin("background");
  expect(await activity.whenQuiet({ from: "background", patienceMs: 50, signal }, fail)).toBeUndefined();
  await expect(activity.whenQuiet({ from: "check", patienceMs: 50, signal }, fail)).rejects.toThrow("Its own");
});
