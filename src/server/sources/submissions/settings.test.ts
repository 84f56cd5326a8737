import { expect, test } from "vitest";
import { parseSubmission, slugOf } from "./settings.js";

test.each([
  ["Alsebay/Aetheno-V0.2-Beta", "alsebay-aetheno-v0-2-beta"],
  ["rirv938/testing_model_175", "rirv938-testing-model-175"],
  ["/models/My Model", "my-model"],
])("%s is %s", (source, slug) => expect(slugOf(source)).toBe(slug));

test("the token is set apart, Chaiverse's extra keys are ignored, and letter case does not matter", () => {
  const body = {
    model_repo: " a/b ",
    quantization: "q4_k_m",
    hf_auth_token: "t",
    platform: "x",
    generation_params: { stopping_words: ["\n", "\n"] },
  };
  expect(parseSubmission(body)).toEqual({
    settings: { model_repo: "a/b", quantization: "Q4_K_M", generation_params: { stopping_words: ["\n"] } },
    hubToken: "t",
  });
});

test("every error comes at once, with its key, bounds and value, but never a token", () => {
  const body = {
    model_repo: "../x",
    hf_token: ["hf_secret"],
    colour: 1,
    generation_params: { top_p: 0, best_of: 129, top_k: "40", max_input_tokens: 0.5, temp: 1 },
  };
  const message = (() => {
    try {
      return parseSubmission(body);
    } catch (error) {
      return error.message;
    }
  })();
  for (const part of [
    "model_repo: must be a Hugging Face repository, as owner/name, or the absolute path of a folder or a GGUF file (got '../x')",
    "generation_params.top_p: must be a number above 0 and at most 1 (got 0)",
    "generation_params.best_of: must be an integer from 1 to 128 (got 129)",
    "generation_params.top_k: must be an integer from 0 to 10000000 (got '40')",
    "generation_params.max_input_tokens: must be an integer from 1 to 10000000 (got 0.5)",
    "generation_params.temp is not a known key",
    "colour is not a known key",
    "hf_token: expected string",
  ]) {
    expect(message).toContain(part);
  }
  expect(message).not.toContain("hf_secret");
});
