import type { Context } from "hono";
import type { Ask } from "../../chat/plan.js";
import { type Reply, type ReplyEvent, type ReplySummary, type WholeReply, wholeReply } from "../../chat/reply.js";
import { errorBody } from "../../http/errors.js";
import { type ExchangeRequest, openExchange } from "../exchange.js";
import { detailsOf, type Finished, usageOf } from "../reply-details.js";
import type { Services } from "../services.js";
import { streamed } from "../../http/streams.js";
import type { SharedFields } from "./shared-fields.js";

/** How one route writes its choices. Their indexes start at `firstIndex`. */
export interface ChoiceWriter {
  idPrefix: string;
  object: string;
  chunkObject: string;
  whole(reply: WholeReply, firstIndex: number): object[];
  /** Starts one reply's stream: the choices to send at once, and those for each event. One choice goes in each chunk. */
  stream(
    reply: Reply,
    firstIndex: number,
  ): { opening: object[]; choicesFor(event: Exclude<ReplyEvent, ReplySummary>): object[] };
}

/** Answers one request, which has an `Ask` for each of its prompts. The status waits until all are accepted. */
export async function respond(
  context: Context,
  services: Services,
  {
    body,
    asks,
    parts,
    writer,
  }: { body: SharedFields; asks: Ask[]; parts?: ExchangeRequest["parts"]; writer: ChoiceWriter },
): Promise<Response> {
  const { id, model, replies, close } = await openExchange(context, services, {
    name: body.model,
    asks,
    body,
    parts,
    idPrefix: writer.idPrefix,
  });
  const head = { id, created: Math.floor(Date.now() / 1000), model };
  const perPrompt = body.n ?? 1;

  if (!body.stream) {
    const whole = await Promise.all(replies.map(wholeReply)).finally(close);
    const choices = whole.flatMap((reply, index) => writer.whole(reply, index * perPrompt));
    return context.json({
      ...head,
      object: writer.object,
      choices,
      usage: usageOf(whole),
      ...detailsOf(whole, body),
    });
  }

  async function* events(): AsyncGenerator<object | string> {
    const chunk = (choices: object[], more?: object): object => ({
      ...head,
      object: writer.chunkObject,
      choices,
      ...more,
    });
    const finished: Finished[] = [];
    // The very last choice waits for the summary, so that it can carry the details: not every client takes a chunk with no choices.
    let closing: object[] = [];
    let openChoices = replies.length * perPrompt;
    for (const [index, reply] of replies.entries()) {
      const choices = writer.stream(reply, index * perPrompt);
      for (const choice of choices.opening) yield chunk([choice]);
      for await (const event of reply.events) {
        if (event.type === "summary") finished.push({ ...reply, summary: event });
        else if (event.type === "finished" && --openChoices === 0) closing = choices.choicesFor(event);
        else for (const choice of choices.choicesFor(event)) yield chunk([choice]);
      }
    }
    yield chunk(closing, detailsOf(finished, body));
    if (body.stream_options?.include_usage) yield chunk([], { usage: usageOf(finished) });
    yield "[DONE]";
  }
  return streamed(context, { framing: "data", events: events(), failed: errorBody, close });
}
