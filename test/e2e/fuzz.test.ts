// The short form of `npm run fuzz`.
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { fromFile, Inputs, outcomeOf } from "../fuzz/inputs.js";
import { overwriteBytes } from "../fuzz/mutations.js";
import { Random } from "../fuzz/random.js";
import { supervise } from "../fuzz/supervise.js";
import { TARGETS } from "../fuzz/targets.js";
import { scratch } from "../support/fixtures.js";

test.each([...TARGETS])("%s takes or refuses each mutation of its samples", async (_, module) => {
  const target = await import(module);
  const [inputs, faults] = [new Inputs({ ...target, maxBytes: 200_000 }, 1), []];
  let accepted = 0;
  for (let count = 0; count < 40; count++) {
    const input = inputs.next();
    const outcome = await outcomeOf(target, input);
    if (outcome.fault) faults.push(outcome.fault);
    else if (!outcome.refusal) accepted++;
    inputs.learn(input, outcome);
  }
  expect(faults).toEqual([]);
  expect(accepted).toBeGreaterThan(0);
});

test("a range that starts before a short input is overwritten from its first byte", () => {
  const bytes = Buffer.alloc(8);
  for (let seed = 0; seed < 20; seed++) {
    expect(overwriteBytes(bytes, new Random(seed), [-92, 8])).toEqual(overwriteBytes(bytes, new Random(seed), [0, 8]));
  }
});

test.concurrent.each([
  ["throw", /^TypeError: .*stand-in-target\.ts/, { seconds: 0.2 }],
  ["spin", /^hang: over 0.2 CPU seconds/, { hangSeconds: 0.2 }],
  ["wait", /^hang: it waits/, {}],
  ["heap", /^runaway memory: over 64 MB of heap/, { heapMb: 64 }],
  ["buffers", /^runaway memory: over 300 MB resident/, { residentMb: 300 }],
])("the fuzzer finds the fault %s, and saves its input", async (fault, cause, limits) => {
  const module = new URL(`../fuzz/stand-in-target.ts?fault=${fault}`, import.meta.url).href;
  const { findings } = await supervise(module, { seconds: 60, seed: 1, folder: scratch(), maxDeaths: 1, ...limits });
  expect(findings).toEqual([{ path: expect.any(String), cause: expect.stringMatching(cause) }]);
  expect([...fromFile(readFileSync(findings[0].path)).bytes]).toContain(0xff);
});
