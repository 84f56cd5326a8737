import { Hono } from "hono";
import { z } from "zod";
import type { FinishReason, TokenReport } from "../../../common/protocol/worker.js";
import { boundedArray, integerIn, validate } from "../../../common/validation.js";
import { MAX_TOKENS } from "../../catalog/generation-params.js";
import type { Ask } from "../../serving/plan.js";
import { allow } from "../identify.js";
import { jsonBody } from "../requests.js";
import type { Services } from "../services.js";
import { type ChoiceWriter, respond } from "./respond.js";
import { MAX_TOP_LOGPROBS, sharedAsk, sharedFields, unsupported } from "./shared-fields.js";

/** Each prompt takes a place in the worker's queue. */
const MAX_PROMPTS = 64;

const tokenIds = z.custom<number[]>(
  (value) => Array.isArray(value) && value.every((id) => Number.isInteger(id) && id >= 0),
);
const completionSchema = sharedFields.extend({
  prompt: z.preprocess(
    (prompt) => (prompt === undefined || (Array.isArray(prompt) && typeof prompt[0] !== "number") ? prompt : [prompt]),
    boundedArray(z.union([z.string(), tokenIds], "must be a string or a list of token ids"), 1, MAX_PROMPTS),
  ),
  max_tokens: integerIn(0, MAX_TOKENS).nullish(),
  logprobs: integerIn(0, MAX_TOP_LOGPROBS).nullish(),
  echo: z.boolean().nullish(),
  suffix: unsupported(),
});
type Body = z.infer<typeof completionSchema>;

/** Writes successive pieces of one choice, counting each token's offset from the start of its text. */
function pieceWriter(
  body: Body,
  index: number,
): (text: string, tokens: TokenReport[], reason?: FinishReason) => object {
  let offset = 0;
  const logprobs = (tokens: TokenReport[]): object => ({
    tokens: tokens.map(({ token }) => token),
    token_logprobs: tokens.map(({ logprob }) => logprob),
    // The first pass sets the order; the second lets the likelier of two tokens with one spelling stay.
    top_logprobs: tokens.map(({ logprob, top }) =>
      logprob === null
        ? null
        : Object.fromEntries([...top, ...top.toReversed()].map((each) => [each.token, each.logprob])),
    ),
    text_offset: tokens.map(({ token }) => (offset += token.length) - token.length),
  });
  return (text, tokens, reason) => ({
    index,
    text,
    logprobs: body.logprobs == null ? null : logprobs(tokens),
    finish_reason: reason ?? null,
  });
}

function completionWriter(body: Body): ChoiceWriter {
  return {
    idPrefix: "cmpl",
    object: "text_completion",
    chunkObject: "text_completion",
    whole: ({ accepted, promptTokens, choices }, firstIndex) =>
      choices.map(({ text, tokens, reason }, index) =>
        pieceWriter(body, firstIndex + index)(
          (body.echo ? accepted.prompt : "") + text,
          [...promptTokens, ...tokens],
          reason,
        ),
      ),
    stream({ accepted }, firstIndex) {
      const writers = Array.from({ length: body.n ?? 1 }, (_, index) => pieceWriter(body, firstIndex + index));
      const echo = (tokens: TokenReport[]): object[] => writers.map((write) => write(accepted.prompt, tokens));
      return {
        opening: body.echo && body.logprobs == null ? echo([]) : [],
        choicesFor(event) {
          if (event.type === "prompt_logprobs") return echo(event.tokens);
          const write = writers[event.candidate] as (typeof writers)[number];
          return [event.type === "text" ? write(event.text, event.tokens) : write("", [], event.reason)];
        },
      };
    },
  };
}

export function completionRoutes(services: Services): Hono {
  return new Hono().post("/completions", allow("user"), async (context) => {
    const body = validate(completionSchema, await jsonBody(context), "completion request");
    const asks = body.prompt.map((prompt): Ask => ({
      ...sharedAsk(body, body.max_tokens),
      input: typeof prompt === "string" ? { kind: "text", text: prompt } : { kind: "tokens", tokens: prompt },
      logprobs: body.logprobs ?? undefined,
      promptLogprobs: Boolean(body.echo) && body.logprobs != null,
    }));
    return respond(context, services, { body, asks, writer: completionWriter(body) });
  });
}
