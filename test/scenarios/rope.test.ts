// A config's rope settings, against checkpoints that state the same. The families' tests hold those to transformers.
import { beforeAll, expect, test } from "vitest";
import { variant, withConfig } from "../support/fixtures.js";
import { startOnFolder } from "../support/folder.js";

const PROMPT = Array.from({ length: 300 }, (_, index) => 10 + ((index * 37) % 300));
let server;
beforeAll(async () => {
  server = await startOnFolder();
});

async function logprobsOf(model, prompt = PROMPT) {
  const { choices } = await server.ok("/v1/completions", { model, prompt, max_tokens: 1, echo: true, logprobs: 0 });
  return choices[0].logprobs.token_logprobs.slice(1, prompt.length);
}
const largestGap = (a, b) => Math.max(...a.map((value, index) => Math.abs(value - b[index])));

test("a config's base and scale give the model that a checkpoint with them is", async () => {
  const rope_parameters = { rope_theta: 100, rope_type: "linear", factor: 4 };
  const stated = await server.deploy({
    model_repo: variant("tiny-llama", withConfig({ rope_parameters })),
    quantization: "F32",
  });
  server.write("plain.yaml", "parameters: {model: llama.gguf, rope_freq_base: 0}\nrope_scaling: ''");
  server.write(
    "scaled.yaml",
    "rope_scaling: Linear\ncontext_size: 4096\nparameters: {model: llama.gguf, rope_freq_base: 100, rope_freq_scale: 0.25}",
  );
  const [expected, plain, scaled] = [
    await logprobsOf(stated.submission_id),
    await logprobsOf("plain"),
    await logprobsOf("scaled"),
  ];
  expect(largestGap(scaled, expected)).toBeLessThan(0.05);
  expect(largestGap(plain, expected)).toBeGreaterThan(0.5);
  // The weights were trained for 1,024 tokens.
  expect(await logprobsOf("scaled", [...PROMPT, ...PROMPT, ...PROMPT, ...PROMPT])).toHaveLength(1199);
});
