// What /v1/moderations says of things that nothing looked for. The filters are tiny classifiers with random weights.
import { beforeAll, expect, test } from "vitest";
import { floatTensor, variant, withConfig } from "../support/fixtures.js";
import { startPaddock } from "../support/server.js";

let server;

async function useFilter(label) {
  const safety_model = variant("families/bert", {
    ...withConfig({ id2label: { 0: label, 1: "safe" } }),
    "model.safetensors": (tensors) => {
      tensors["classifier.weight"] = floatTensor([2, tensors["classifier.weight"].shape[1]], (at) => Math.sin(at) / 4);
      tensors["classifier.bias"] = floatTensor([2]);
    },
  });
  await server.ok("/v1/evaluation/settings", { safety_model }, "PATCH");
}
const moderate = async (input, model) => (await server.openai.moderations.create({ input, model })).results;
const answered = (values) => Object.keys(values).filter((name) => values[name] !== null);

beforeAll(async () => {
  server = await startPaddock();
});

test.each([
  ["toxic", ["harassment", "toxic"]],
  ["sexual", ["sexual"]],
])("a filter for %s text gives null for every other category", async (label, checked) => {
  await useFilter(label);
  const [{ categories, category_scores, category_applied_input_types: types }] = await moderate("We row.");
  expect([answered(categories), answered(category_scores)]).toEqual([checked, checked]);
  expect(Object.keys(types).filter((name) => types[name].length > 0)).toEqual(checked);
  expect([categories["self-harm"], category_scores["self-harm"], types["self-harm"]]).toEqual([null, null, []]);
});

test("a request for one of OpenAI's models fails, since its flagged would promise every category", async () => {
  await expect(moderate("We row.", "omni-moderation-latest")).rejects.toMatchObject({
    status: 400,
    message: expect.stringMatching(/omni-moderation-latest .* only for sexual\. Leave out model/),
  });
});

test("a sentence with more tokens than the filter's context is read to its end", async () => {
  const endings = ["the tide", "a seal comes", "we row home", "the lamp is lit", "no ferry today", "old rope"];
  const results = await moderate(endings.map((ending) => `${"-,".repeat(150)} ${ending}`));
  expect(new Set(results.map(({ category_scores }) => category_scores.sexual)).size).toBeGreaterThan(1);
});

test("a moderation counts in its caller's usage", async () => {
  const used = async () => (await server.ok("/v1/usage")).data[0];
  const before = await used();
  await moderate("We row.");
  await expect.poll(async () => (await used()).prompt_tokens).toBeGreaterThan(before.prompt_tokens);
  expect(await used()).toMatchObject({ key_id: "keyless", requests: before.requests + 1 });
});
