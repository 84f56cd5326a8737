import { randomUUID } from "node:crypto";
import type { Context } from "hono";
import type { Conversation } from "../../common/prompt/conversation.js";
import { recordReply, recordText, type Served, speakerOf } from "../arena/feedback/replies.js";
import { armsInOrder } from "../serving/arms.js";
import { firstThatAnswers } from "../serving/failover.js";
import { startReply } from "../serving/model-reply.js";
import type { Ask } from "../serving/plan.js";
import { prepareNextTurn } from "../serving/prepare-ahead.js";
import type { Reply, ReplyEvent } from "../serving/reply.js";
import { callerOf } from "./identify.js";
import { servingModel } from "./names.js";
import { type ExtensionFields } from "./requests.js";
import type { Services } from "./services.js";

export interface ExchangeRequest {
  /** A model or an endpoint. */
  name: string | null | undefined;
  /** One for each prompt. */
  asks: Ask[];
  body: ExtensionFields;
  idPrefix: string;
}

/** A request that a model has accepted. */
export interface Exchange {
  /** What feedback refers to. */
  id: string;
  model: string;
  replies: Reply[];
  /** Must be called when the response ends, however it ends. It cancels what still runs. */
  close: () => void;
}

function conversationIn({ input }: Ask): Conversation {
  if (input.kind === "chat") return input.conversation;
  const content = input.kind === "text" ? input.text : input.tokens.join(" ");
  return { botName: "Assistant", userName: "User", messages: [{ role: "user", content }] };
}

/** Hands over the first choice's text before the summary, so that it is recorded by the time the client has it all. */
async function* tapped(events: Reply["events"], onText: (text: string) => Promise<void>): AsyncGenerator<ReplyEvent> {
  let text = "";
  for await (const event of events) {
    if (event.type === "text" && event.candidate === 0) text += event.text;
    if (event.type === "summary") await onText(text);
    yield event;
  }
}

/** What every dialect does between reading a request and writing its reply. */
export async function openExchange(
  context: Context,
  services: Services,
  { name, asks, body, idPrefix }: ExchangeRequest,
): Promise<Exchange> {
  const { db, endpoints, log, workers } = services;
  const closed = new AbortController();
  const leave = endpoints.inFlight.begin(name?.toLowerCase() ?? "");
  const close = (): void => {
    closed.abort();
    leave();
  };
  try {
    const conversation = conversationIn(asks[0] as Ask);
    const speaker = speakerOf(conversation, body.user, body.conversation_id);
    const endpoint = name ? await endpoints.find(name) : undefined;
    const names = endpoint ? armsInOrder(endpoint.name, endpoint.arms, speaker.user) : [name];
    const screen = await services.safety.screen(workers);
    const { model, replies } = await firstThatAnswers(
      names,
      AbortSignal.any([context.req.raw.signal, closed.signal]),
      async (each, signal) => {
        const model = await servingModel(services, each);
        return {
          model,
          replies: await Promise.all(asks.map((ask) => startReply(workers, model, { ...ask, screen }, signal))),
        };
      },
    );

    const served: Served = {
      id: `${idPrefix}-${randomUUID()}`,
      account: callerOf(context).name,
      speaker,
      model: model.name,
      endpoint,
      conversation,
    };
    // A reply is worth more than its record.
    const report = (error: unknown): void => log.error({ err: error }, "Could not record a reply");
    await recordReply(db, served).catch(report);
    const [first, ...rest] = replies as [Reply, ...Reply[]];
    const events = tapped(first.events, (text) => {
      if (services.prepareAhead) void prepareNextTurn(workers, model, asks[0] as Ask, text);
      return recordText(db, served, text).catch(report);
    });
    return { id: served.id, model: model.name, replies: [{ ...first, events }, ...rest], close };
  } catch (error) {
    close();
    throw error;
  }
}
