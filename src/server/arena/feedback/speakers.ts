// Tells apart the conversations of clients that name neither a user nor a conversation.
import { randomUUID } from "node:crypto";
import { digestOf } from "../../../blobs/digest.js";
import type { Conversation } from "../../../prompt/conversation.js";
import type { Database } from "../../db/schema.js";

/** Of the replies that a request may follow, this many of the newest are tried. */
const CANDIDATES = 32;

/** Who is talking, as digests: an app's names for its users are not kept. */
export interface Speaker {
  user: string;
  conversation: string;
  /** For one who is not named, what they last said. Their next request is recognised by it. */
  asked?: string;
}

export const userKeyOf = (user: string): string => digestOf(["user", user]);

export const answerKeyOf = (asked: string, reply: string): string => digestOf([asked, reply.trim()]);

/** With no id, a user's conversation is known by how it opens. With no user, it is a user of its own. */
export function speakerOf(chat: Conversation, user?: string | null, conversationId?: string | null): Speaker {
  const { memory, botName, messages } = chat;
  const opening = messages.slice(0, messages.findIndex(({ role }) => role === "user") + 1);
  const conversation = digestOf([user || null, conversationId || [memory, botName, opening]]);
  return { user: user ? userKeyOf(user) : conversation, conversation };
}

/** The user's last message before `end`. It takes no more, since clients drop old messages and rewrite the system's. */
function askedBefore(account: string, { botName, userName, messages }: Conversation, end: number): string | undefined {
  const message = messages.slice(0, end).findLast(({ role }) => role === "user");
  return message && digestOf([account, botName, userName, message.content]);
}

interface Earlier {
  id: string;
  user_key: string;
  followed: number;
  retried: number;
}

/** The newest first, but those that no request has followed before all others. */
const repliesWith = (db: Database, column: "asked" | "answered", key: string): Promise<Earlier[]> =>
  db
    .selectFrom("completions")
    .innerJoin("conversations", "conversations.id", "conversation_id")
    .select(["completions.id", "user_key", "followed", "retried"])
    .where(column, "=", key)
    .orderBy("followed")
    .orderBy("completions.created_at", "desc")
    .limit(CANDIDATES)
    .execute();

/** People who said the same and got the same reply each take a different one of those replies. */
async function follow(db: Database, replies: readonly Earlier[]): Promise<Earlier | undefined> {
  for (const reply of replies.filter(({ followed }) => !followed)) {
    const free = db.updateTable("completions").where("id", "=", reply.id).where("followed", "=", 0);
    if (await free.set({ followed: 1 }).returning("id").executeTakeFirst()) return reply;
  }
  return undefined;
}

/** The reply that the chat carries on from or, at its opening, the retried one that it replaces. */
async function replyBefore(db: Database, account: string, chat: Conversation): Promise<Earlier | undefined> {
  const { messages } = chat;
  // A last message of the assistant's is one to complete, and not an earlier reply.
  const last = messages.slice(0, -1).findLastIndex(({ role }) => role === "assistant");
  const asked = askedBefore(account, chat, Math.max(0, last));
  if (asked === undefined) {
    const alike = await repliesWith(db, "asked", askedBefore(account, chat, messages.length) ?? "");
    return follow(
      db,
      alike.filter(({ retried }) => retried),
    );
  }
  const same = await repliesWith(db, "answered", answerKeyOf(asked, messages[last]?.content ?? ""));
  // A retry follows a reply for the second time. A reply that the client cut or edited is known only by its question.
  return same.length > 0 ? ((await follow(db, same)) ?? same[0]) : follow(db, await repliesWith(db, "asked", asked));
}

/** Every chat that follows no known reply is a new conversation. `onError` hears why none could be looked for. */
export async function unnamedSpeaker(
  db: Database,
  account: string,
  chat: Conversation,
  onError: (error: unknown) => void,
): Promise<Speaker> {
  const earlier = await replyBefore(db, account, chat).catch((error: unknown) => void onError(error));
  const key = earlier?.user_key ?? digestOf(randomUUID());
  return { user: key, conversation: key, asked: askedBefore(account, chat, chat.messages.length) };
}
