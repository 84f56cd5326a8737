// Sampling settings as clients spell them, on OpenAI's routes and llama.cpp's.
import { z } from "zod";
import { isRecord } from "../../input/text.js";
import { type GivenParams, givenParamsSchema } from "../../protocol/parameters.js";

const params = givenParamsSchema.shape;

/** SillyTavern sends some lists inside a JSON string. */
function listIn(value: unknown): unknown {
  if (typeof value !== "string") return value;
  try {
    return JSON.parse(value.trimStart().startsWith("[") ? value : `[${value}]`);
  } catch {
    return value;
  }
}
const withoutBlanks = (value: unknown): unknown => (Array.isArray(value) ? value.filter((each) => each !== "") : value);
const asPairs = (bias: unknown): unknown =>
  isRecord(bias) ? Object.entries(bias).map(([key, amount]) => [/^\d+$/.test(key) ? Number(key) : key, amount]) : bias;
const list = <T>(schema: z.ZodType<T>): z.ZodOptional<z.ZodType<T>> =>
  z.preprocess((value) => withoutBlanks(listIn(value)), schema).optional();

export const stopField = z
  .preprocess((stop) => withoutBlanks(typeof stop === "string" ? [stop] : stop), params.stopping_words)
  .optional();

export const samplerFields = {
  temperature: params.temperature,
  top_p: params.top_p,
  // vLLM's clients send -1 for "off".
  top_k: z.preprocess((topK) => (topK === -1 ? 0 : topK), params.top_k).optional(),
  min_p: params.min_p,
  presence_penalty: params.presence_penalty,
  frequency_penalty: params.frequency_penalty,
  repetition_penalty: params.repetition_penalty,
  // Go's clients send 0 for "not set".
  repeat_penalty: z.preprocess((penalty) => (penalty === 0 ? null : penalty), params.repetition_penalty).optional(),
  ...givenParamsSchema.pick({
    typical_p: true,
    repeat_last_n: true,
    dry_multiplier: true,
    dry_base: true,
    dry_allowed_length: true,
    dry_penalty_last_n: true,
    xtc_probability: true,
    xtc_threshold: true,
    dynatemp_range: true,
    dynatemp_exponent: true,
    mirostat: true,
    mirostat_tau: true,
    mirostat_eta: true,
  }).shape,
  mirostat_mode: params.mirostat,
  dry_sequence_breakers: list(params.dry_sequence_breakers),
  samplers: z
    .preprocess((names) => (typeof names === "string" ? names.split(/[;,]/) : names), params.samplers)
    .optional(),
  banned_strings: list(params.banned_strings),
  banned_tokens: list(params.banned_tokens),
  custom_token_bans: list(params.banned_tokens),
  logit_bias: z.preprocess(asPairs, params.logit_bias).optional(),
};
type SamplerFields = z.infer<z.ZodObject<typeof samplerFields>>;

export function samplerParams(body: SamplerFields): GivenParams {
  const { repeat_penalty, mirostat_mode, custom_token_bans, ...same } = Object.fromEntries(
    Object.entries(body).filter(([key]) => Object.hasOwn(samplerFields, key)),
  ) as SamplerFields;
  const bans = [...(same.banned_tokens ?? []), ...(custom_token_bans ?? [])];
  return {
    ...same,
    repetition_penalty: same.repetition_penalty ?? repeat_penalty,
    mirostat: same.mirostat ?? mirostat_mode,
    banned_tokens: bans.length > 0 ? bans : undefined,
  };
}
