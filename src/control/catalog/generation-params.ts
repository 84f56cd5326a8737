import { z } from "zod";
import { boundedArray, integerIn, numberIn } from "../../common/validation.js";

/** Beyond any model's context; the model's own limit is checked once it is known. */
export const MAX_TOKENS = 10_000_000;
export const MAX_CANDIDATES = 128;
/** Every token is compared with every stop word. SillyTavern sends a few dozen short ones. */
const MAX_STOP_WORDS = 256;
const MAX_STOP_WORD_CHARS = 256;

function aboveZeroUpTo(max: number): z.ZodNumber {
  const rule = `must be a number above 0 and at most ${max}`;
  return z.number(rule).gt(0, rule).max(max, rule);
}

const STOP_WORD_RULE = `must be a string of 1 to ${MAX_STOP_WORD_CHARS} characters`;
const stopWord = z.string(STOP_WORD_RULE).min(1, STOP_WORD_RULE).max(MAX_STOP_WORD_CHARS, STOP_WORD_RULE);

/** Null means unset. */
export const givenParamsSchema = z.strictObject({
  temperature: numberIn(0, Infinity).nullish(),
  top_p: aboveZeroUpTo(1).nullish(),
  min_p: numberIn(0, 1).nullish(),
  top_k: integerIn(0, MAX_TOKENS).nullish(),
  presence_penalty: numberIn(-2, 2).nullish(),
  frequency_penalty: numberIn(-2, 2).nullish(),
  repetition_penalty: aboveZeroUpTo(10).nullish(),
  stopping_words: boundedArray(stopWord, 0, MAX_STOP_WORDS)
    .transform((words) => [...new Set(words)])
    .nullish(),
  max_input_tokens: integerIn(1, MAX_TOKENS).nullish(),
  max_output_tokens: integerIn(1, MAX_TOKENS).nullish(),
  best_of: integerIn(1, MAX_CANDIDATES).nullish(),
  truncation_step: numberIn(0, 0.5).nullish(),
  reward_max_token_input: integerIn(16, MAX_TOKENS).nullish(),
  early_rejection_tokens: integerIn(0, MAX_TOKENS).nullish(),
});

export type GivenParams = z.infer<typeof givenParamsSchema>;
/** Those that have no default are off when they are absent. */
export type GenerationParams = {
  [Key in Exclude<keyof GivenParams, "early_rejection_tokens">]-?: NonNullable<GivenParams[Key]>;
} & { early_rejection_tokens?: number };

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
