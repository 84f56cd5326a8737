// The routes of llama-server that SillyTavern uses.
import { type Context, Hono } from "hono";
import { LIMITS } from "../../../input/limits.js";
import { shapeOf } from "../../../prompt/grammar/shape.js";
import { integerIn, validate } from "../../../input/validation.js";
import { TEMPERATURE_LAST } from "../../../protocol/parameters.js";
import type { Ask } from "../../chat/plan.js";
import type { Reply } from "../../chat/reply.js";
import { blocksOf, type Ending, endingOf } from "../blocks.js";
import { schemaField } from "../chat-ask.js";
import { errorBody } from "../../http/errors.js";
import { openExchange } from "../exchange.js";
import { allow } from "../../accounts/identify.js";
import { modelAble } from "../names.js";
import { formatOf, sharedAsk, sharedFields, textOrTokens } from "../openai/shared-fields.js";
import { detailsOf } from "../reply-details.js";
import { jsonBody } from "../../http/requests.js";
import type { Services } from "../services.js";
import { streamed } from "../../http/streams.js";
import { tokenized } from "../tokenizing.js";

const limit = integerIn(-2, LIMITS.tokens).nullish();
export const completionSchema = sharedFields
  .omit({ n: true })
  .extend({ prompt: textOrTokens, n_predict: limit, max_tokens: limit, json_schema: schemaField.nullish() });

async function complete(context: Context, services: Services): Promise<Response> {
  const body = validate(completionSchema, await jsonBody(context), "completion request");
  const { prompt, json_schema: schema } = body;
  const maxTokens = body.n_predict ?? body.max_tokens ?? -1;
  // SillyTavern sends an empty schema when it has none.
  const hasSchema = schema && Object.keys(schema).length > 0;
  const ask: Ask = {
    ...sharedAsk(body, maxTokens < 0 ? undefined : maxTokens),
    input:
      typeof prompt === "string" ? { kind: "text", text: prompt, isRaw: true } : { kind: "tokens", tokens: prompt },
    shape: shapeOf(hasSchema ? { schema } : formatOf(body)),
    fallbacks: { samplers: TEMPERATURE_LAST, repeat_last_n: 64 },
    mayShortenReply: true,
  };
  const { model, replies, close } = await openExchange(context, services, {
    name: body.model,
    asks: [ask],
    body,
    idPrefix: "cmpl",
  });
  const reply = replies[0] as Reply;
  function last({ finished: { reason, stopWord }, summary }: Ending, content: string): object {
    const { promptTokens, truncation } = reply.accepted;
    const details = detailsOf([{ ...reply, summary }], body);
    const timings = {
      prompt_n: promptTokens - summary.cachedTokens,
      prompt_ms: summary.prefillMs,
      predicted_n: summary.completionTokens,
      predicted_ms: summary.decodeMs,
    };
    return {
      ...details,
      index: 0,
      content,
      model,
      stop: true,
      stop_type: reason === "length" ? "limit" : stopWord ? "word" : "eos",
      stopping_word: stopWord ?? "",
      truncated: truncation !== undefined,
      tokens_evaluated: promptTokens,
      tokens_cached: summary.cachedTokens,
      tokens_predicted: summary.completionTokens,
      timings: { ...details.timings, ...timings },
    };
  }
  async function* events(): AsyncGenerator<object> {
    for await (const event of blocksOf(reply)) {
      if (event.type === "more") yield { index: 0, content: event.text, stop: false };
      if (event.type === "end") yield last(event, "");
    }
  }
  if (body.stream) return streamed(context, { framing: "data", events: events(), failed: errorBody, close });
  const ending = await endingOf(reply).finally(close);
  return context.json(last(ending, ending.blocks[0]?.text ?? ""));
}

export function llamaCppRoutes(services: Services): Hono {
  return new Hono()
    .post("/completion", allow("user"), (context) => complete(context, services))
    .get("/props", allow("user"), async (context) => {
      const model = await modelAble(context, services, context.req.query("model"));
      const { chatTemplate = "", bos, eos } = await tokenized(context, services, model);
      return context.json({
        chat_template: chatTemplate,
        bos_token: bos,
        eos_token: eos,
        model_alias: model.name,
        model_path: model.name,
        modalities: { vision: false, audio: false },
        default_generation_settings: { n_ctx: model.members[0]?.recipe.generator.contextTokens },
      });
    });
}
