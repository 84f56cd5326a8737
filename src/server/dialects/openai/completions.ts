import { Hono } from "hono";
import { z } from "zod";
import { LIMITS } from "../../../input/limits.js";
import { shapeOf } from "../../../prompt/grammar/shape.js";
import type { FinishReason, TokenReport } from "../../../protocol/worker.js";
import { boundedArray, integerIn, validate } from "../../../input/validation.js";
import type { Ask } from "../../chat/plan.js";
import { allow } from "../../accounts/identify.js";
import { jsonBody } from "../../http/requests.js";
import type { Services } from "../services.js";
import { type ChoiceWriter, respond } from "./respond.js";
import { asList, formatOf, sharedAsk, sharedFields, textOrTokens, unsupported } from "./shared-fields.js";

export const completionSchema = sharedFields.extend({
  prompt: z.preprocess(asList, boundedArray(textOrTokens, 1, LIMITS.prompts)),
  max_tokens: integerIn(0, LIMITS.tokens).nullish(),
  logprobs: integerIn(0, LIMITS.topLogprobs).nullish(),
  echo: z.boolean().nullish(),
  suffix: unsupported(),
});
export const editSchema = completionSchema.omit({ prompt: true }).extend({
  instruction: z.string(),
  input: z.preprocess((input) => asList(input ?? ""), boundedArray(z.string(), 1, LIMITS.prompts)),
});
type Body = Omit<z.infer<typeof completionSchema>, "prompt">;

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
          if (event.type === "finished") return [write("", [], event.reason)];
          return event.type === "text" ? [write(event.text, event.tokens)] : [];
        },
      };
    },
  };
}

function asksOf(body: Body, inputs: Ask["input"][]): Ask[] {
  const shared = {
    ...sharedAsk(body, body.max_tokens),
    shape: shapeOf(formatOf(body)),
    logprobs: body.logprobs ?? undefined,
    promptLogprobs: Boolean(body.echo) && body.logprobs != null,
  };
  return inputs.map((input) => ({ ...shared, input }));
}

export function completionRoutes(services: Services): Hono {
  return new Hono()
    .on("POST", ["/completions", "/engines/:model/completions"], allow("user"), async (context) => {
      const body = validate(completionSchema, await jsonBody(context), "completion request");
      const asks = asksOf(
        body,
        body.prompt.map((each) =>
          typeof each === "string" ? { kind: "text", text: each } : { kind: "tokens", tokens: each },
        ),
      );
      return respond(context, services, {
        body: { ...body, model: context.req.param("model") ?? body.model },
        asks,
        writer: completionWriter(body),
      });
    })
    .post("/edits", allow("user"), async (context) => {
      const body = validate(editSchema, await jsonBody(context), "edit request");
      const asks = asksOf(
        body,
        body.input.map((text) => ({ kind: "edit", instruction: body.instruction, text })),
      );
      return respond(context, services, { body, asks, writer: { ...completionWriter(body), object: "edit" } });
    });
}
