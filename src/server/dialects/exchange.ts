import { randomUUID } from "node:crypto";
import type { Context } from "hono";
import type { Conversation } from "../../prompt/conversation.js";
import { recordReply, recordText, type Served, speakerOf } from "../arena/feedback/replies.js";
import { armsInOrder } from "../models/arms.js";
import { firstThatAnswers } from "../chat/failover.js";
import { startReply } from "../chat/model-reply.js";
import { withParts } from "../chat/parts.js";
import type { Ask } from "../chat/plan.js";
import { prepareNextTurn } from "../chat/prepare-ahead.js";
import type { Reply, ReplyEvent, ReplySummary } from "../chat/reply.js";
import { callerOf } from "../accounts/identify.js";
import { nameMeant, servingModel } from "./names.js";
import { type ExtensionFields } from "../http/requests.js";
import type { Services } from "./services.js";

export interface ExchangeRequest {
  /** A model or an endpoint. */
  name: string | null | undefined;
  /** One for each prompt. */
  asks: Ask[];
  body: ExtensionFields;
  idPrefix: string;
  /** No default model stands in for the name. */
  isExact?: boolean;
  /** The work goes on after the response has ended. */
  isDetached?: boolean;
  /** Reasoning and calls are to be sorted out of the text. */
  parts?: { keepsThoughts?: boolean };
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
  const content = input.kind === "tokens" ? input.tokens.join(" ") : input.text;
  return { botName: "Assistant", userName: "User", messages: [{ role: "user", content }] };
}

/** Hands over the first choice's text before the summary, so that it is recorded by the time the client has it all. */
async function* tapped(
  events: Reply["events"],
  onEnd: (text: string, summary: ReplySummary) => Promise<void>,
): AsyncGenerator<ReplyEvent> {
  let text = "";
  for await (const event of events) {
    if (event.type === "text" && event.candidate === 0) text += event.text;
    if (event.type === "summary") await onEnd(text, event);
    yield event;
  }
}

/** What every dialect does between reading a request and writing its reply. */
export async function openExchange(context: Context, services: Services, request: ExchangeRequest): Promise<Exchange> {
  const { db, endpoints, metrics, workers } = services;
  const { body, parts } = request;
  const id = `${request.idPrefix}-${randomUUID()}`;
  const log = services.log.isLevelEnabled("debug") ? services.log.child({ id }) : undefined;
  const name = request.isExact ? (request.name as string) : await nameMeant(context, services, request.name);
  const closed = new AbortController();
  const leave = endpoints.inFlight.begin(name.toLowerCase());
  const close = (): void => {
    closed.abort();
    leave();
  };
  try {
    const screen = await services.safety.screen(workers);
    const asks = request.asks.map((ask) => ({ ...ask, screen, isClient: true, log }));
    const conversation = conversationIn(asks[0] as Ask);
    const speaker = speakerOf(conversation, body.user, body.conversation_id);
    const endpoint = await endpoints.find(name);
    const { model, replies } = await firstThatAnswers(
      endpoint ? armsInOrder(endpoint.name, endpoint.arms, speaker.user) : [name],
      request.isDetached ? closed.signal : AbortSignal.any([context.req.raw.signal, closed.signal]),
      async (each, signal) => {
        const model = await servingModel(services, each, signal);
        return { model, replies: await Promise.all(asks.map((ask) => startReply(workers, model, ask, signal))) };
      },
    );

    const served: Served = { id, account: callerOf(context).name, speaker, model: model.name, endpoint, conversation };
    // Only a submission takes feedback. And a reply is worth more than its record.
    const record = async (write: () => Promise<void>): Promise<void> => {
      if (model.members[0]?.recipe.local) return;
      await write().catch((error: unknown) => services.log.error({ err: error }, "Could not record a reply"));
    };
    await record(() => recordReply(db, served));
    const watched = replies.map((reply, index) => {
      const ask = asks[index] as Ask;
      const events = tapped(reply.events, async (text, summary) => {
        metrics.countReply(model.name, reply.accepted.promptTokens, summary);
        if (index > 0) return;
        if (services.prepareAhead) void prepareNextTurn(workers, model, ask, text);
        await record(() => recordText(db, served, text));
      });
      return parts ? withParts({ ...reply, events }, ask, parts) : { ...reply, events };
    });
    return { id, model: model.name, replies: watched, close };
  } catch (error) {
    close();
    throw error;
  }
}
