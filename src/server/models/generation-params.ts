import { z } from "zod";
import { LIMITS } from "../../input/limits.js";
import { SAMPLER_STEPS, type SamplerStep } from "../../protocol/worker.js";
import { boundedArray, integerIn, numberIn } from "../../input/validation.js";

function aboveZeroUpTo(max: number): z.ZodNumber {
  const rule = `must be a number above 0 and at most ${max}`;
  return z.number(rule).gt(0, rule).max(max, rule);
}

const STOP_WORD_RULE = `must be a string of 1 to ${LIMITS.stopWordChars} characters`;
const stopWord = z.string(STOP_WORD_RULE).min(1, STOP_WORD_RULE).max(LIMITS.stopWordChars, STOP_WORD_RULE);

export const tokenId = integerIn(0, LIMITS.tokens);
/** llama.cpp's other steps, which either come first here or are not served. */
const OTHER_STEPS = ["penalties", "dry", "top_n_sigma", "tfs_z", "adaptive_p", "infill"] as const;
const STEP_SPELLINGS: Record<string, string> = { temp: "temperature", typical_p: "typ_p", typical: "typ_p" };
const samplerStep = z.preprocess(
  (name) => (typeof name === "string" && Object.hasOwn(STEP_SPELLINGS, name) ? STEP_SPELLINGS[name] : name),
  z.enum([...SAMPLER_STEPS, ...OTHER_STEPS]),
);

/** Each is off unless it is given. They go by llama.cpp's names, where a window of -1 is everything. */
export const optionalSamplers = {
  typical_p: numberIn(0, 1).nullish(),
  repeat_last_n: integerIn(-1, LIMITS.tokens).nullish(),
  dry_multiplier: numberIn(0, 100).nullish(),
  dry_base: numberIn(0, 100).nullish(),
  dry_allowed_length: integerIn(0, 1000).nullish(),
  dry_penalty_last_n: integerIn(-1, LIMITS.tokens).nullish(),
  dry_sequence_breakers: boundedArray(stopWord, 0, LIMITS.stopWords).nullish(),
  xtc_probability: numberIn(0, 1).nullish(),
  xtc_threshold: numberIn(0, 1).nullish(),
  dynatemp_range: numberIn(0, 100).nullish(),
  dynatemp_exponent: numberIn(0, 100).nullish(),
  mirostat: integerIn(0, 2).nullish(),
  mirostat_tau: numberIn(0, 100).nullish(),
  mirostat_eta: numberIn(0, 10).nullish(),
  samplers: boundedArray(samplerStep, 0, 32).nullish(),
  banned_strings: boundedArray(stopWord, 0, LIMITS.bannedStrings).nullish(),
  banned_tokens: boundedArray(tokenId, 0, LIMITS.biasedTokens).nullish(),
  logit_bias: boundedArray(
    z.tuple([z.union([tokenId, stopWord]), z.union([numberIn(-1000, 1000), z.literal(false)])]),
    0,
    LIMITS.biasedTokens,
  ).nullish(),
};

/** The order of llama.cpp, and so of LocalAI and Ollama. */
export const TEMPERATURE_LAST: SamplerStep[] = ["top_k", "typ_p", "top_p", "min_p", "xtc", "temperature"];

/** Null means unset. */
export const givenParamsSchema = z.strictObject({
  temperature: numberIn(0, Infinity).nullish(),
  top_p: aboveZeroUpTo(1).nullish(),
  min_p: numberIn(0, 1).nullish(),
  top_k: integerIn(0, LIMITS.tokens).nullish(),
  presence_penalty: numberIn(-2, 2).nullish(),
  frequency_penalty: numberIn(-2, 2).nullish(),
  repetition_penalty: aboveZeroUpTo(10).nullish(),
  stopping_words: boundedArray(stopWord, 0, LIMITS.stopWords)
    .transform((words) => [...new Set(words)])
    .nullish(),
  max_input_tokens: integerIn(1, LIMITS.tokens).nullish(),
  max_output_tokens: integerIn(1, LIMITS.tokens).nullish(),
  best_of: integerIn(1, LIMITS.candidates).nullish(),
  truncation_step: numberIn(0, 0.5).nullish(),
  reward_max_token_input: integerIn(16, LIMITS.tokens).nullish(),
  early_rejection_tokens: integerIn(0, LIMITS.tokens).nullish(),
  ...optionalSamplers,
});

export type GivenParams = z.infer<typeof givenParamsSchema>;
type Optional = "early_rejection_tokens" | keyof typeof optionalSamplers;

/** Those that have no default are off when they are absent. */
export type GenerationParams = { [Key in Exclude<keyof GivenParams, Optional>]-?: NonNullable<GivenParams[Key]> } & {
  [Key in Optional]?: NonNullable<GivenParams[Key]>;
};

/** Chai's defaults, made for one-line replies. The token limits shrink for a model whose context is smaller. */
export function defaultParams(hasReward: boolean, contextTokens = Infinity): GenerationParams {
  const outputTokens = Math.min(64, Math.floor(contextTokens / 2));
  return {
    temperature: 1,
    top_p: 1,
    min_p: 0,
    top_k: 40,
    presence_penalty: 0,
    frequency_penalty: 0,
    repetition_penalty: 1,
    stopping_words: ["\n"],
    max_input_tokens: Math.min(512, contextTokens - outputTokens),
    max_output_tokens: outputTokens,
    best_of: hasReward ? 4 : 1,
    truncation_step: 0.25,
    reward_max_token_input: 256,
  };
}
