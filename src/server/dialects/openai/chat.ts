import { Hono } from "hono";
import type { FinishReason, TokenReport } from "../../../protocol/worker.js";
import { validate } from "../../../input/validation.js";
import type { Candidate } from "../../chat/candidates.js";
import type { Ask } from "../../chat/plan.js";
import { allow } from "../../accounts/identify.js";
import { jsonBody } from "../../http/requests.js";
import type { Services } from "../services.js";
import { askOf, chatSchema, isLegacy } from "./chat-request.js";
import { type ChoiceWriter, respond } from "./respond.js";

function chatWriter({ choices = 1, logprobs: top }: Ask, isLegacy: boolean): ChoiceWriter {
  const logprobs = (tokens: TokenReport[]): object | null =>
    top === undefined
      ? null
      : { content: tokens.map(({ top: top_logprobs, ...token }) => ({ ...token, top_logprobs })), refusal: null };
  const finishOf = (reason: FinishReason, hasCalled: boolean): string =>
    reason === "stop" && hasCalled ? (isLegacy ? "function_call" : "tool_calls") : reason;
  function messageOf({ text, reasoning, calls }: Candidate): object {
    const tool_calls = calls?.map(({ id, ...call }) => ({ id, type: "function", function: call }));
    const called = isLegacy ? { function_call: tool_calls?.[0]?.function } : { tool_calls };
    return {
      role: "assistant",
      content: calls && !text ? null : text,
      refusal: null,
      reasoning_content: reasoning,
      ...called,
    };
  }
  const callDelta = (call: object, fields: object): object =>
    isLegacy ? { function_call: call } : { tool_calls: [{ ...fields, function: call }] };
  return {
    idPrefix: "chatcmpl",
    object: "chat.completion",
    chunkObject: "chat.completion.chunk",
    whole: (reply) =>
      reply.choices.map((choice, index) => ({
        index,
        message: messageOf(choice),
        logprobs: logprobs(choice.tokens),
        finish_reason: finishOf(choice.reason, Boolean(choice.calls)),
      })),
    stream() {
      const callers = new Set<number>();
      const choice = (index: number, delta: object, more?: object): object[] => [
        { index, delta, logprobs: null, finish_reason: null, ...more },
      ];
      return {
        opening: Array.from({ length: choices }, (_, index) =>
          choice(index, { role: "assistant", content: "" }),
        ).flat(),
        choicesFor(event) {
          switch (event.type) {
            case "text":
              return choice(event.candidate, { content: event.text }, { logprobs: logprobs(event.tokens) });
            case "reasoning":
              return choice(event.candidate, { reasoning_content: event.text });
            case "call":
              callers.add(event.candidate);
              return choice(
                event.candidate,
                callDelta({ name: event.name, arguments: "" }, { index: event.index, id: event.id, type: "function" }),
              );
            case "arguments":
              return choice(event.candidate, callDelta({ arguments: event.text }, { index: event.index }));
            case "finished":
              return choice(
                event.candidate,
                {},
                { finish_reason: finishOf(event.reason, callers.has(event.candidate)) },
              );
            default:
              return [];
          }
        },
      };
    },
  };
}

export function chatRoutes(services: Services): Hono {
  return new Hono().post("/chat/completions", allow("user"), async (context) => {
    const body = validate(chatSchema, await jsonBody(context), "chat request");
    const ask = askOf(body);
    const parts = { keepsThoughts: body.reasoning_format === "none" };
    return respond(context, services, { body, asks: [ask], parts, writer: chatWriter(ask, isLegacy(body)) });
  });
}
