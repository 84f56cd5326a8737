import { z } from "zod";
import { integerIn } from "../../../common/validation.js";
import { givenParamsSchema, MAX_CANDIDATES } from "../../catalog/generation-params.js";
import type { Ask } from "../../serving/plan.js";
import { extensionFields, extensionsOf } from "../requests.js";

/** OpenAI's limit. */
export const MAX_TOP_LOGPROBS = 20;

/** A field that would change the answer, so it may be present only with a value that asks for nothing. */
export function unsupported(isNeutral: (value: unknown) => boolean = () => false): z.ZodType {
  const isEmpty = (value: unknown): boolean =>
    value == null || value === "" || (typeof value === "object" && Object.keys(value).length === 0);
  return z
    .unknown()
    .refine((value) => isEmpty(value) || isNeutral(value), "is not supported; leave it out")
    .optional();
}

const params = givenParamsSchema.shape;

/** Generation params that keep their names here. */
const paramFields = z.object({
  best_of: params.best_of,
  temperature: params.temperature,
  top_p: params.top_p,
  // vLLM's clients send -1 for "off".
  top_k: z.preprocess((topK) => (topK === -1 ? 0 : topK), params.top_k).optional(),
  min_p: params.min_p,
  presence_penalty: params.presence_penalty,
  frequency_penalty: params.frequency_penalty,
  repetition_penalty: params.repetition_penalty,
  max_input_tokens: params.max_input_tokens,
});

/** What chat and completions have in common. Fields that are not known are ignored. */
export const sharedFields = z.object({
  model: z.string().nullish(),
  stream: z.boolean().nullish(),
  stream_options: z.object({ include_usage: z.boolean().nullish() }).nullish(),
  n: integerIn(1, MAX_CANDIDATES).nullish(),
  stop: z
    .preprocess((stop) => (typeof stop === "string" ? [stop].filter(Boolean) : stop), params.stopping_words)
    .optional(),
  ...paramFields.shape,
  logit_bias: unsupported(),
  grammar: unsupported(),
  response_format: unsupported((format) => (format as { type?: unknown }).type === "text"),
  ...extensionFields,
});

export type SharedFields = z.infer<typeof sharedFields>;

export function sharedAsk(body: SharedFields, maxTokens: number | null | undefined): Omit<Ask, "input"> {
  return {
    params: { ...paramFields.parse(body), max_output_tokens: maxTokens },
    moreStops: body.stop ?? [],
    limits: "chosen",
    choices: body.n ?? 1,
    stream: body.stream ?? false,
    ...extensionsOf(body),
  };
}
