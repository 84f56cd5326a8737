import { expect, test } from "vitest";
import { fixture } from "../../../test/support/fixtures.js";
import { atOnce, convertFolder, load } from "../../../test/support/native.js";
import { tune, chooseTuning } from "./tuning.js";

const REQUEST = { decodes: true, onGpu: false, poolTokens: 1024, threadCounts: [4, 8, 2], fixed: {} };

/** A stand-in machine: formulas for the milliseconds that a token takes. */
function choose({ prefill = () => 3, decode = () => 6, ...trials }, request) {
  return chooseTuning(
    { ...REQUEST, ...request },
    {
      isSlow: false,
      maxBatchTokens: () => 2048,
      prefill: (settings, tokens) => () => prefill({ ...settings, tokens }),
      decode: (settings, conversations) => () => decode({ ...settings, conversations }),
      race: async (all) => all.map((trial) => trial()),
      ...trials,
    },
  );
}
const fasterWithoutFlash = ({ flashAttention, conversations }) =>
  flashAttention ? 8 : { 1: 7, 2: 5, 4: 7 }[conversations];

test("differences that could be noise change nothing", async () => {
  const nearly = ({ flashAttention, threads, tokens }) => (flashAttention && threads === 4 && tokens <= 64 ? 3 : 2.9);
  expect(await choose({ prefill: nearly })).toEqual({
    flashAttention: true,
    decodeThreads: 4,
    prefillThreads: 4,
    batchTokens: 64,
    chunkTokens: 64,
  });
});

test("where flash attention is slower it is off, and short replies share batches only while that pays", async () => {
  expect(await choose({ decode: fasterWithoutFlash })).toMatchObject({ flashAttention: false, maxRunningTokens: 1024 });
});

test.each([
  ["the user asks for it", {}, { fixed: { flashAttention: true } }],
  ["the scores would take too much memory", { maxBatchTokens: (flash) => (flash ? 256 : 32) }, {}],
  ["the model never decodes", {}, { decodes: false }],
  ["the model is too slow to try both", { isSlow: true }, {}],
])("flash attention stays on when %s", async (_, machine, request) => {
  expect((await choose({ decode: fasterWithoutFlash, ...machine }, request)).flashAttention).toBe(true);
});

test("prompts and replies get their own thread counts, unless the user has set one", async () => {
  const machine = { prefill: ({ threads }) => 12 / threads, decode: ({ threads }) => threads };
  expect(await choose(machine)).toMatchObject({ prefillThreads: 8, decodeThreads: 2 });
  expect(await choose(machine, { fixed: { threads: 3 } })).toMatchObject({ prefillThreads: 3, decodeThreads: 3 });
});

test("batches grow while that pays, and chunks while they take under 100 ms", async () => {
  const prefill = ({ tokens }) => 0.25 + 20 / tokens;
  expect(await choose({ prefill })).toMatchObject({ batchTokens: 1024, chunkTokens: 256 });
});

test.each(["tiny-llama", "tiny-gpt2"])("every trial runs on libllama, with %s", async (name) => {
  const { model } = load(await convertFolder(fixture(name), "Q8_0"));
  const tuning = await tune(model, { ...REQUEST, threadCounts: [1, 1] }, atOnce);
  expect(tuning).toMatchObject({ decodeThreads: 1, batchTokens: expect.toBeOneOf([64, 128, 256]) });
});
