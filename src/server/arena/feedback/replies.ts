import { type Expression, sql } from "kysely";
import { digestOf } from "../../../blobs/digest.js";
import { DAY_MS } from "../../../input/time.js";
import { type Conversation, recentMessages, wholeMemory } from "../../../prompt/conversation.js";
import { clockOf } from "../../db/clock.js";
import type { Database } from "../../db/schema.js";
import { flushedLater } from "../../db/transactions.js";
import type { Endpoint } from "../../models/endpoints.js";
import { authorsOfUser, endpointAuthor, erasedSince } from "../authors.js";

/** How long a reply can get feedback, and a response is kept, unless its endpoint has a retention period. */
export const FEEDBACK_DAYS = 30;
const MAX_SECTION_CHARS = 32_000;

/** Who is talking, as digests: an app's names for its users are not kept. */
export interface Speaker {
  user: string;
  conversation: string;
}

export interface Served {
  id: string;
  account: string;
  speaker: Speaker;
  model: string;
  endpoint?: Endpoint;
  conversation: Conversation;
  /** From `lastErasure`, when the request began. */
  since: number;
}

export const userKeyOf = (user: string): string => digestOf(["user", user]);

/** With no id, a conversation is known by how it opens. With no user, it is a user of its own. */
export function speakerOf(chat: Conversation, user?: string | null, conversationId?: string | null): Speaker {
  const { memory, botName, messages } = chat;
  const opening = messages.slice(0, messages.findIndex(({ role }) => role === "user") + 1);
  const conversation = digestOf([user || null, conversationId || [memory, botName, opening]]);
  return { user: user ? userKeyOf(user) : conversation, conversation };
}

const rowIdOf = ({ account, speaker, model, endpoint }: Served): string =>
  digestOf([account, speaker.conversation, model, endpoint?.name]);

/** Call it before the reply's id is sent, so that feedback can follow at once. What has been erased meanwhile is left out. */
export function recordReply(db: Database, served: Served): Promise<void> {
  const { id, account, speaker, model, endpoint, conversation } = served;
  const { example, messages, botName, userName } = conversation;
  const length = { turns: messages.filter(({ role }) => role === "user").length, messages: messages.length + 1 };
  const context = endpoint?.retentionDays && {
    botName,
    userName,
    memory: wholeMemory(conversation)?.slice(0, MAX_SECTION_CHARS),
    example: example?.slice(0, MAX_SECTION_CHARS),
    messages: recentMessages(messages),
  };
  const longest = (column: keyof typeof length): Expression<number> => {
    const [stored, given] = [sql.ref(`conversations.${column}`), length[column]];
    return sql`case when ${stored} > ${given} then ${stored} else ${given} end`;
  };
  const grown = {
    turns: longest("turns"),
    messages: longest("messages"),
    replies: sql<number>`conversations.replies + 1`,
  };
  const now = clockOf(db).latest();
  return flushedLater(db, async (transaction) => {
    const erased = await erasedSince(transaction, served.since);
    if (authorsOfUser(speaker.user, account).some((author) => erased.has(author))) return;
    const kept = endpoint && !erased.has(endpointAuthor(endpoint.name)) ? endpoint : undefined;
    await transaction
      .insertInto("conversations")
      .values({
        id: rowIdOf(served),
        account,
        user_key: speaker.user,
        endpoint: kept?.name,
        model,
        ...length,
        replies: 1,
        created_at: now,
      })
      .onConflict((conflict) => conflict.column("id").doUpdateSet({ ...grown, endpoint: kept?.name }))
      .execute();
    await transaction
      .insertInto("completions")
      .values({
        id,
        conversation_id: rowIdOf(served),
        position: messages.length,
        context: kept && context ? JSON.stringify(context) : null,
        created_at: now,
        expires_at: Math.round(now + (kept?.retentionDays ?? FEEDBACK_DAYS) * DAY_MS),
      })
      .execute();
  });
}

const ASCII_PUNCTUATION = /[!-/:-@[-`{-~]/g;

function wordsOf(message: string): Set<string> {
  return new Set(message.toLowerCase().replace(ASCII_PUNCTUATION, "").match(/\S+/g) ?? ["..."]);
}

/** The Jaccard similarity of two messages' sets of words. */
export function similarity(first: string, second: string): number {
  const [a, b] = [wordsOf(first), wordsOf(second)];
  const shared = [...a].filter((word) => b.has(word)).length;
  return shared / (a.size + b.size - shared);
}

/** Call it once the reply is whole. */
export function recordText(db: Database, served: Served, text: string): Promise<void> {
  const hasAnswered = served.conversation.messages.some(({ role }) => role === "assistant");
  if (!hasAnswered && !served.endpoint?.retentionDays) return Promise.resolve();
  return flushedLater(db, (transaction) => writeText(transaction, served, text));
}

async function writeText(db: Database, served: Served, text: string): Promise<void> {
  if (served.endpoint?.retentionDays) {
    await db
      .updateTable("completions")
      .set({ reply: text })
      .where("id", "=", served.id)
      .where("context", "is not", null)
      .execute();
  }
  const previous = served.conversation.messages.findLast(({ role }) => role === "assistant");
  if (!previous) return;
  await db
    .updateTable("conversations")
    .set((eb) => ({
      similarity_sum: eb("similarity_sum", "+", similarity(previous.content, text)),
      similarities: eb("similarities", "+", 1),
    }))
    .where("id", "=", rowIdOf(served))
    .execute();
}
