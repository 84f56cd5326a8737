import { type Conversation, conversationSchema } from "../../../prompt/conversation.js";
import type { Thumb } from "../../db/arena-schema.js";
import { readStored } from "../../db/json.js";
import type { Database } from "../../db/schema.js";

/** Each may hold a whole conversation. */
const MAX_LISTED = 500;

export interface RatedReply {
  kind: Thumb;
  ratedAt: number;
  user: string;
  startedAt: number;
  comment: string | null;
  /** Only while an endpoint stores it. `retried` are the replies that the user threw away on the way. */
  transcript?: {
    context: Conversation;
    position: number;
    reply: string;
    wasRetried: boolean;
    retried: { position: number; reply: string }[];
  };
}

/** A model's newest thumbs. */
export async function ratedReplies(
  db: Database,
  model: string,
  { withText }: { withText: boolean },
): Promise<RatedReply[]> {
  const rows = await db
    .selectFrom("thumbs")
    .innerJoin("conversations", "conversations.id", "thumbs.conversation_id")
    .leftJoin("completions", "completions.id", "thumbs.id")
    .select(["thumbs.id", "thumbs.conversation_id", "kind", "thumbs.created_at as ratedAt"])
    .select(["user_key as user", "conversations.created_at as startedAt"])
    .select(["comment", "context", "reply", "position", "retried"])
    .where("model", "=", model)
    .orderBy("thumbs.created_at", "desc")
    .limit(MAX_LISTED)
    .execute();
  const rated: RatedReply[] = [];
  for (const { id, conversation_id, context, reply, position, retried, ...thumb } of rows) {
    if (!withText || context === null || reply === null || position === null) {
      rated.push({ ...thumb, comment: withText ? thumb.comment : null });
      continue;
    }
    const earlier = await db
      .selectFrom("completions")
      .select(["position", "reply"])
      .where("conversation_id", "=", conversation_id)
      .where("position", "<=", position)
      .where("retried", "=", 1)
      .where("id", "!=", id)
      .where("reply", "is not", null)
      .$narrowType<{ reply: string }>()
      .orderBy("created_at")
      .limit(MAX_LISTED)
      .execute();
    const before = readStored(conversationSchema, "completions.context", id, context);
    const transcript = { context: before, position, reply, wasRetried: retried === 1, retried: earlier };
    rated.push({ ...thumb, transcript });
  }
  return rated;
}
