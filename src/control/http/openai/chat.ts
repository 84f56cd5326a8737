import { Hono } from "hono";
import { z } from "zod";
import { MAX_MESSAGES, type Message, toConversation } from "../../../common/prompt/conversation.js";
import type { TokenReport } from "../../../common/protocol/worker.js";
import { boundedArray, integerIn, validate } from "../../../common/validation.js";
import { MAX_TOKENS } from "../../catalog/generation-params.js";
import type { Ask } from "../../serving/plan.js";
import { allow } from "../identify.js";
import { jsonBody } from "../requests.js";
import type { Services } from "../services.js";
import { type ChoiceWriter, respond } from "./respond.js";
import { MAX_TOP_LOGPROBS, sharedAsk, sharedFields, unsupported } from "./shared-fields.js";

const MAX_CONTENT_PARTS = 1000;
const ROLES = {
  system: "system",
  developer: "system",
  user: "user",
  assistant: "assistant",
  tool: "tool",
  function: "tool",
} as const;

const textPart = z.object({ type: z.literal("text", "only text parts are supported"), text: z.string() });
const messageSchema = z
  .object({
    role: z.enum(Object.keys(ROLES) as (keyof typeof ROLES)[]),
    content: z
      .union([z.string(), boundedArray(textPart, 0, MAX_CONTENT_PARTS)], "must be a string or a list of text parts")
      .nullish(),
  })
  .transform(({ role, content }): Message => ({
    role: ROLES[role],
    content: Array.isArray(content) ? content.map((part) => part.text).join("\n") : (content ?? ""),
  }));

const chatSchema = sharedFields.extend({
  messages: boundedArray(messageSchema, 1, MAX_MESSAGES),
  max_tokens: integerIn(1, MAX_TOKENS).nullish(),
  max_completion_tokens: integerIn(1, MAX_TOKENS).nullish(),
  logprobs: z.boolean().nullish(),
  top_logprobs: integerIn(0, MAX_TOP_LOGPROBS).nullish(),
  tools: unsupported(),
  functions: unsupported(),
});

function chatWriter({ choices = 1, logprobs: top }: Ask): ChoiceWriter {
  const logprobs = (tokens: TokenReport[]): object | null =>
    top === undefined
      ? null
      : { content: tokens.map(({ top: top_logprobs, ...token }) => ({ ...token, top_logprobs })), refusal: null };
  return {
    idPrefix: "chatcmpl",
    object: "chat.completion",
    chunkObject: "chat.completion.chunk",
    whole: (reply) =>
      reply.choices.map(({ text, tokens, reason }, index) => ({
        index,
        message: { role: "assistant", content: text, refusal: null },
        logprobs: logprobs(tokens),
        finish_reason: reason,
      })),
    stream: () => ({
      opening: Array.from({ length: choices }, (_, index) => ({
        index,
        delta: { role: "assistant", content: "" },
        logprobs: null,
        finish_reason: null,
      })),
      choicesFor(event) {
        if (event.type === "text") {
          return [
            {
              index: event.candidate,
              delta: { content: event.text },
              logprobs: logprobs(event.tokens),
              finish_reason: null,
            },
          ];
        }
        return event.type === "finished"
          ? [{ index: event.candidate, delta: {}, logprobs: null, finish_reason: event.reason }]
          : [];
      },
    }),
  };
}

export function chatRoutes(services: Services): Hono {
  return new Hono().post("/chat/completions", allow("user"), async (context) => {
    const body = validate(chatSchema, await jsonBody(context), "chat request");
    const ask: Ask = {
      ...sharedAsk(body, body.max_completion_tokens ?? body.max_tokens),
      input: { kind: "chat", conversation: toConversation(body.messages) },
      logprobs: body.logprobs || body.top_logprobs ? (body.top_logprobs ?? 0) : undefined,
    };
    return respond(context, services, { body, asks: [ask], writer: chatWriter(ask) });
  });
}
