// The routes of llama-server that SillyTavern uses.
import type { Context } from "hono";
import { z } from "zod";
import { LIMITS } from "../../../input/limits.js";
import { integerIn } from "../../../input/validation.js";
import { shapeOf } from "../../../prompt/grammar/shape.js";
import { askerOf } from "../../accounts/identify.js";
import { routesTagged } from "../../accounts/route.js";
import type { Choice } from "../../chat/choice.js";
import type { Completion } from "../../chat/reply.js";
import type { ReplyRequest } from "../../chat/request.js";
import { errorBody } from "../../http/errors.js";
import { streamed } from "../../http/streams.js";
import { schemaField } from "../chat-input.js";
import { openExchange, type ReplyServices } from "../exchange.js";
import { formatOf, sharedFields, sharedRequest, textOrTokens } from "../openai/shared-fields.js";
import { detailsOf, detailsSchema } from "../reply-details.js";
import { tokenized } from "../tokenizing.js";

const limit = integerIn(-2, LIMITS.tokens).nullish();
export const completionSchema = sharedFields
  .omit({ n: true })
  .extend({ prompt: textOrTokens, n_predict: limit, max_tokens: limit, json_schema: schemaField.nullish() });

const route = routesTagged("llama.cpp");

const resultSchema = detailsSchema.extend({
  index: z.int(),
  content: z.string(),
  model: z.string(),
  stop: z.boolean(),
  stop_type: z.enum(["limit", "word", "eos"]),
  stopping_word: z.string(),
  truncated: z.boolean(),
  tokens_evaluated: z.int(),
  tokens_cached: z.int(),
  tokens_predicted: z.int(),
  timings: z.record(z.string(), z.number()),
});
type Result = z.infer<typeof resultSchema>;

const propsSchema = z.object({
  ...Object.fromEntries(
    ["chat_template", "bos_token", "eos_token", "model_alias", "model_path"].map((key) => [key, z.string()]),
  ),
  modalities: z.object({ vision: z.boolean(), audio: z.boolean() }),
  default_generation_settings: z.object({ n_ctx: z.int() }),
});

async function continueText(
  context: Context,
  services: ReplyServices,
  body: z.infer<typeof completionSchema>,
): Promise<Response | Result> {
  const { prompt, json_schema: schema } = body;
  const maxTokens = body.n_predict ?? body.max_tokens ?? -1;
  // SillyTavern sends an empty schema when it has none.
  const hasSchema = schema && Object.keys(schema).length > 0;
  const request: ReplyRequest = {
    ...sharedRequest(body, maxTokens < 0 ? undefined : maxTokens),
    input:
      typeof prompt === "string" ? { kind: "text", text: prompt, isRaw: true } : { kind: "tokens", tokens: prompt },
    shape: shapeOf(hasSchema ? { schema } : formatOf(body)),
    mayShortenReply: true,
  };
  const {
    model,
    replies: [reply],
    close,
  } = await openExchange(context, services, { model: body.model, requests: [request], body, idPrefix: "cmpl" });

  function last(completion: Completion, content: string): Result {
    const { accepted, cachedTokens, completionTokens, prefillMs, decodeMs } = completion;
    const [{ reason, stopWord }, details] = [completion.choices[0] as Choice, detailsOf([completion], body)];
    const timings = {
      prompt_n: accepted.promptTokens - cachedTokens,
      prompt_ms: prefillMs,
      predicted_n: completionTokens,
      predicted_ms: decodeMs,
    };
    return {
      ...details,
      index: 0,
      content,
      model,
      stop: true,
      stop_type: reason === "length" ? "limit" : stopWord ? "word" : "eos",
      stopping_word: stopWord ?? "",
      truncated: accepted.truncation !== undefined,
      tokens_evaluated: accepted.promptTokens,
      tokens_cached: cachedTokens,
      tokens_predicted: completionTokens,
      timings: { ...details.timings, ...timings },
    };
  }

  async function* events(): AsyncGenerator<object> {
    for await (const { text } of reply.deltas) if (text) yield { index: 0, content: text, stop: false };
    yield last(await reply.whole(), "");
  }
  if (body.stream) return streamed(context, { framing: "data", events: events(), failed: errorBody, close });
  const completion = await reply.whole().finally(close);
  return last(completion, completion.choices[0]?.text ?? "");
}

export const llamaCppRoutes = (services: ReplyServices) => [
  route("POST /completion", {
    summary: "Continue a text, with no template",
    role: "user",
    body: completionSchema,
    what: "completion request",
    response: resultSchema,
    gives: "text/event-stream",
  }).handle((context) => continueText(context, services, context.req.valid("json"))),
  route("GET /props", {
    summary: "Show a model's chat template and context",
    role: "user",
    query: z.object({ model: z.string().optional() }),
    response: propsSchema,
  }).handle(async (context) => {
    const model = await services.names.resolveModel(context.req.valid("query").model, askerOf(context));
    const { chatTemplate = "", bos, eos } = await tokenized(context, services, model);
    return {
      chat_template: chatTemplate,
      bos_token: bos,
      eos_token: eos,
      model_alias: model.name,
      model_path: model.name,
      modalities: { vision: false, audio: false },
      default_generation_settings: { n_ctx: model.members[0].revision.weights.contextTokens },
    };
  }),
];
