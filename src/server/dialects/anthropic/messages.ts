import { type Context, Hono } from "hono";
import { validate } from "../../../input/validation.js";
import type { Member } from "../../models/models.js";
import { inputFor } from "../../chat/input.js";
import type { Reply } from "../../chat/reply.js";
import { type Block, blocksOf, type Ending, endingOf, parsedArguments } from "../blocks.js";
import { anthropicError } from "../../http/errors.js";
import { openExchange } from "../exchange.js";
import { allow } from "../../accounts/identify.js";
import { modelAble } from "../names.js";
import { detailsOf } from "../reply-details.js";
import { jsonBody } from "../../http/requests.js";
import type { Services } from "../services.js";
import { streamed } from "../../http/streams.js";
import { tokenized } from "../tokenizing.js";
import { askOf, type MessagesBody, messagesSchema } from "./request.js";

const DELTAS = {
  text: ["text_delta", "text"],
  reasoning: ["thinking_delta", "thinking"],
  call: ["input_json_delta", "partial_json"],
} as const;

function contentOf(block: Block): object {
  if (block.kind === "call") {
    return { type: "tool_use", id: block.id, name: block.name, input: parsedArguments(block) ?? {} };
  }
  return block.kind === "text"
    ? { type: "text", text: block.text }
    : { type: "thinking", thinking: block.text, signature: "" };
}

function stopOf({ blocks, finished: { reason, stopWord } }: Ending, { stop_sequences }: MessagesBody): object {
  if (reason === "length") return { stop_reason: "max_tokens", stop_sequence: null };
  if (stopWord && stop_sequences?.includes(stopWord)) return { stop_reason: "stop_sequence", stop_sequence: stopWord };
  return { stop_reason: blocks.some(({ kind }) => kind === "call") ? "tool_use" : "end_turn", stop_sequence: null };
}

/** Anthropic counts the cached tokens apart from the input. */
const usageOf = ({ accepted }: Reply, { completionTokens = 0, cachedTokens = 0 } = {}): object => ({
  input_tokens: accepted.promptTokens - cachedTokens,
  cache_read_input_tokens: cachedTokens,
  cache_creation_input_tokens: 0,
  output_tokens: completionTokens,
});

async function* eventsOf(reply: Reply, message: object, body: MessagesBody): AsyncGenerator<object> {
  yield { type: "message_start", message };
  for await (const event of blocksOf(reply)) {
    if (event.type === "end") {
      yield {
        type: "message_delta",
        delta: stopOf(event, body),
        usage: usageOf(reply, event.summary),
        ...detailsOf([{ ...reply, ...event }], body),
      };
      continue;
    }
    const [{ index }, [type, key]] = [event.block, DELTAS[event.block.kind]];
    if (event.type === "more") yield { type: "content_block_delta", index, delta: { type, [key]: event.text } };
    else if (event.type === "open") yield { type: "content_block_start", index, content_block: contentOf(event.block) };
    else yield { type: "content_block_stop", index };
  }
  yield { type: "message_stop" };
}

async function create(context: Context, services: Services): Promise<Response> {
  const body = validate(messagesSchema, await jsonBody(context), "message request");
  const { id, model, replies, close } = await openExchange(context, services, {
    name: body.model,
    asks: [askOf(body)],
    body: { ...body, user: body.metadata?.user_id ?? body.user },
    idPrefix: "msg",
    parts: {},
  });
  const reply = replies[0] as Reply;
  const message = {
    id,
    type: "message",
    role: "assistant",
    model,
    content: [],
    stop_reason: null,
    stop_sequence: null,
    usage: usageOf(reply),
  };
  if (body.stream) {
    return streamed(context, {
      framing: "named",
      events: eventsOf(reply, message, body),
      failed: anthropicError,
      close,
    });
  }
  const ending = await endingOf(reply).finally(close);
  return context.json({
    ...message,
    content: ending.blocks.map(contentOf),
    ...stopOf(ending, body),
    usage: usageOf(reply, ending.summary),
    ...detailsOf([{ ...reply, ...ending }], body),
  });
}

export function anthropicRoutes(services: Services): Hono {
  return new Hono()
    .post("/messages", allow("user"), (context) => create(context, services))
    .post("/messages/count_tokens", allow("user"), async (context) => {
      const body = validate(messagesSchema, await jsonBody(context), "message request");
      const model = await modelAble(context, services, body.model);
      const input = inputFor(model.members[0] as Member, askOf(body));
      return context.json({
        input_tokens: (await tokenized(context, services, model, { input, isPrompt: true })).tokens.length,
      });
    });
}
