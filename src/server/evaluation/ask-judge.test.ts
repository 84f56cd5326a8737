import { setImmediate } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { expect, onTestFinished, test, vi } from "vitest";
import { serveOnLoopback } from "../../../test/support/hub.js";
import { askJudge } from "./ask-judge.js";

test("a stand-in judge that never finishes its answer is given up with the reason, even after a collection", async () => {
  let asked;
  const request = new Promise((resolve) => (asked = resolve));
  const judge_url = await serveOnLoopback((_, response) => response.write(" ", asked));
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  onTestFinished(() => vi.useRealTimers());
  const run = {
    settings: { judge: "slow", judge_url },
    step: (work) => work({ signal: new AbortController().signal }),
  };
  const outcome = askJudge(run, "entertaining", { persona: "", prompt: "", reply: "" }).catch(({ message }) => message);
  await request;
  setFlagsFromString("--expose-gc");
  for (let round = 0; round < 5; round++) await setImmediate().then(() => runInNewContext("gc")());
  vi.advanceTimersByTime(240_000);
  expect(await outcome).toMatch(/The judge, slow, gave no rating within 240 s/);
});
