// Published weights, downloaded from the hub, against what transformers computed with them.
import { beforeAll, describe, expect, test } from "vitest";
import { modelFolder } from "../../bench/models.js";
import { Engine } from "../../src/worker/engine/engine.js";
import { largest } from "../../src/worker/engine/logits.js";
import { PrefixCache } from "../../src/worker/engine/prefix-cache.js";
import { cosine, fixture, maxDifference, readJson, SAMPLES, STORY } from "../support/fixtures.js";
import { convertFolder, encoderOf, load, runToEnd } from "../support/native.js";

const EXPECTED = readJson(fixture("real-expected.json"));
const asF16 = async (name) => convertFolder(await modelFolder(name), "F16");

describe.each(EXPECTED.decoders)("%s as F16", (name) => {
  const { tokens, storyTokens, topTokens } = EXPECTED[name];
  let model;
  beforeAll(async () => void (model = load(await asF16(name))));

  test("gives transformers' token ids", () => {
    for (const [key, text] of Object.entries(SAMPLES)) expect(model.encode(text), key).toEqual(tokens[key]);
    const story = model.vocabulary.encode([{ text: STORY, inserted: true }]);
    expect(story.slice(0, storyTokens.length)).toEqual(storyTokens);
  });

  // Pythia's queries pass 1,000. With them and its keys rounded to F16, transformers agrees with itself at 955 positions.
  const percent = name.includes("pythia") ? 94 : 99;
  test(`gives transformers' top token at ${percent}% of positions`, () => {
    let agreed = 0;
    const acceptPromptLogits = (position, logits) => (agreed += Number(largest(logits, 1)[0] === topTokens[position]));
    const work = { prompt: storyTokens, branches: [], branchOutput: "logits", promptLogitsFrom: 0, acceptPromptLogits };
    runToEnd(new Engine(model.context({ sequences: 64 }), new PrefixCache(0)), work);
    console.log(`${name}: the top token agrees at ${agreed} of ${topTokens.length} positions`);
    expect(agreed).toBeGreaterThanOrEqual((percent / 100) * topTokens.length);
  });
});

test.each(Object.entries(EXPECTED.embedders))("%s gives sentence-transformers' vectors", async (name, vectors) => {
  const actual = EXPECTED.encoderTexts.map(encoderOf(await asF16(name)).answer);
  const least = Math.min(...actual.map((vector, index) => cosine(vector, vectors[index])));
  console.log(`${name}: the least cosine is ${least}`);
  expect(least).toBeGreaterThan(0.999);
  expect(Math.hypot(...actual[0]) / Math.hypot(...vectors[0])).toBeCloseTo(1, 2);
});

test.each(Object.entries(EXPECTED.classifiers))("%s gives transformers' logits", async (name, logits) => {
  const difference = maxDifference(EXPECTED.encoderTexts.flatMap(encoderOf(await asF16(name)).answer), logits.flat());
  console.log(`${name}: logits of up to ${Math.max(...logits.flat().map(Math.abs))} differ by at most ${difference}`);
  expect(difference).toBeLessThan(0.02);
});
