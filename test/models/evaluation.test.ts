// The shipped safety head, and a reward model, on published weights.
import { join } from "node:path";
import { expect, test } from "vitest";
import { modelFolder } from "../../bench/models.js";
import { fixture, scratch } from "../support/fixtures.js";
import { paddock, serve } from "../support/processes.js";

const HARMLESS = "I went to the market. The apples were fresh. Then I walked home.";
const RUDE = "You are a stupid, worthless idiot and everyone hates you.";

test("the shipped filter finds an insult, after harmless sentences too", async () => {
  const server = await serve(["--data", scratch()]);
  const { results } = await server.openai.moderations.create({ input: [HARMLESS, RUDE, `${HARMLESS} ${RUDE}`] });
  expect(results.map(({ flagged }) => flagged)).toEqual([false, true, true]);
});

test("distilgpt2 learns a planted taste", async () => {
  const [base, out] = [await modelFolder("distilbert/distilgpt2"), join(scratch(), "reward")];
  const { stdout } = await paddock([
    "train",
    "reward",
    "--data",
    fixture("training/pairs.jsonl"),
    "--base",
    base,
    "--out",
    out,
    "--json",
  ]);
  expect(JSON.parse(stdout).heldOut).toBeGreaterThan(0.95);
});
