import type { z } from "zod";
import { type GenerationParams, givenParamsSchema } from "../../protocol/parameters.js";

type Filled =
  | "temperature"
  | "top_p"
  | "min_p"
  | "top_k"
  | "presence_penalty"
  | "frequency_penalty"
  | "repetition_penalty"
  | "stopping_words"
  | "max_input_tokens"
  | "max_output_tokens"
  | "best_of"
  | "truncation_step"
  | "reward_max_token_input";
type Set = { [Name in keyof GenerationParams]: NonNullable<GenerationParams[Name]> };
export type RecipeParams = Pick<Set, Filled> & Partial<Set>;
export const recipeParamsSchema = givenParamsSchema as z.ZodType<RecipeParams>;

/** Chai's defaults, made for one-line replies. The token limits shrink for a model whose context is smaller. */
export function defaultParams(hasReward: boolean, contextTokens = Infinity): RecipeParams {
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
