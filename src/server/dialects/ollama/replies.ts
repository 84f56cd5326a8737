import { type Context, Hono } from "hono";
import type { Message } from "../../../prompt/conversation.js";
import { validate } from "../../../input/validation.js";
import { workersUsedBy } from "../../models/models.js";
import type { Ask } from "../../chat/plan.js";
import type { Reply } from "../../chat/reply.js";
import { type Block, blocksOf, type Ending, endingOf, parsedArguments } from "../blocks.js";
import { ollamaError } from "../../http/errors.js";
import { openExchange } from "../exchange.js";
import { allow } from "../../accounts/identify.js";
import { modelAble } from "../names.js";
import { detailsOf } from "../reply-details.js";
import { jsonBody } from "../../http/requests.js";
import type { Services } from "../services.js";
import { streamed } from "../../http/streams.js";
import { askOf, chatSchema, generateSchema, type SharedBody } from "./request.js";

/** Writes some of a reply's blocks in a route's own fields. */
type Writer = (blocks: readonly Block[]) => object;

const textOf = (blocks: readonly Block[], kind: Block["kind"]): string =>
  blocks.map((block) => (block.kind === kind ? block.text : "")).join("");

const writeGeneration: Writer = (blocks) => ({
  response: textOf(blocks, "text"),
  thinking: textOf(blocks, "reasoning") || undefined,
});

const writeChat: Writer = (blocks) => {
  const calls = blocks.flatMap((block) => {
    const parsed = block.kind === "call" && parsedArguments(block);
    return block.kind === "call" && parsed ? [{ id: block.id, function: { name: block.name, arguments: parsed } }] : [];
  });
  const [content, thinking] = [textOf(blocks, "text"), textOf(blocks, "reasoning") || undefined];
  return { message: { role: "assistant", content, thinking, tool_calls: calls.length > 0 ? calls : undefined } };
};

const nanoseconds = (ms: number): number => Math.round(ms * 1e6);

/** A request with nothing to answer loads the model or, with a `keep_alive` of 0, unloads it. */
async function loadOrUnload(context: Context, services: Services, body: SharedBody, write: Writer): Promise<Response> {
  const model = await modelAble(context, services, body.model);
  const unloads = parseFloat(String(body.keep_alive)) === 0;
  if (!unloads) await services.workers.load(workersUsedBy(model), context.req.raw.signal);
  // Any user may ask, so it must not end others' requests.
  const idle = services.runtime
    .loaded()
    .filter(
      ({ key, requests }) =>
        requests === 0 && workersUsedBy(model).some((worker) => worker.key === key && !worker.isPinned),
    );
  for (const { key } of unloads ? idle : []) await services.runtime.stop(key, "was unloaded by a client");
  return context.json({
    model: model.name,
    created_at: new Date(),
    ...write([]),
    done: true,
    done_reason: unloads ? "unload" : "load",
  });
}

async function answer(
  context: Context,
  services: Services,
  body: SharedBody,
  ask: Ask,
  write: Writer,
): Promise<Response> {
  const startedAt = performance.now();
  const { model, replies, close } = await openExchange(context, services, {
    name: body.model,
    asks: [ask],
    body,
    idPrefix: "chatcmpl",
    parts: {},
  });
  const reply = replies[0] as Reply;
  const line = (blocks: readonly Block[], more?: object): object => ({
    model,
    created_at: new Date(),
    ...write(blocks),
    done: false,
    ...more,
  });
  const figuresOf = ({ finished, summary }: Ending): object => ({
    done: true,
    done_reason: finished.reason,
    total_duration: nanoseconds(performance.now() - startedAt),
    load_duration: 0,
    prompt_eval_count: reply.accepted.promptTokens,
    prompt_eval_duration: nanoseconds(summary.prefillMs),
    eval_count: summary.completionTokens,
    eval_duration: nanoseconds(summary.decodeMs),
    ...detailsOf([{ ...reply, summary }], body),
  });
  async function* events(): AsyncGenerator<object> {
    for await (const event of blocksOf(reply)) {
      if (event.type === "end") yield line([], figuresOf(event));
      // A call goes whole, since its arguments are an object.
      else if (event.type === (event.block.kind === "call" ? "close" : "more")) {
        yield line([{ ...event.block, ...("text" in event && { text: event.text }) }]);
      }
    }
  }
  if (ask.stream) return streamed(context, { framing: "lines", events: events(), failed: ollamaError, close });
  const ending = await endingOf(reply).finally(close);
  return context.json(line(ending.blocks, figuresOf(ending)));
}

export function ollamaReplyRoutes(services: Services): Hono {
  return new Hono()
    .post("/chat", allow("user"), async (context) => {
      const { messages, tools, ...body } = validate(chatSchema, await jsonBody(context), "chat request");
      if (!messages?.length) return loadOrUnload(context, services, body, writeChat);
      return answer(context, services, body, askOf(body, { messages, tools }), writeChat);
    })
    .post("/generate", allow("user"), async (context) => {
      const { prompt, system, raw, ...body } = validate(generateSchema, await jsonBody(context), "generate request");
      if (!prompt) return loadOrUnload(context, services, body, writeGeneration);
      const messages: Message[] = [
        ...(system ? [{ role: "system" as const, content: system }] : []),
        { role: "user", content: prompt },
      ];
      return answer(context, services, body, askOf(body, raw ? prompt : { messages }), writeGeneration);
    });
}
