import { Hono } from "hono";
import { digestOf } from "../../../blobs/digest.js";
import { requireOwner } from "../../accounts/caller.js";
import { type RatedReply, ratedReplies } from "../../arena/feedback/rated-replies.js";
import { allow, callerOf } from "../../accounts/identify.js";
import type { Services } from "../services.js";

/** The client sorts messages by `sent_date`. Only a chat's order is known, so each is a millisecond after the last. */
function messagesOf(
  { transcript, user, startedAt }: RatedReply,
  model: string,
  bot: string,
  conversationId: string,
): object[] {
  if (!transcript) return [];
  const { context, position, reply, wasRetried, retried } = transcript;
  const kept = [
    ...context.messages.map((message) => ({ ...message, deleted: false })),
    { role: "assistant", content: reply, deleted: wasRetried },
  ];
  const first = position - context.messages.length;
  return kept
    .flatMap((message, index) => [
      ...retried
        .filter((each) => each.position === first + index)
        .map((each) => ({ role: "assistant", content: each.reply, deleted: true })),
      message,
    ])
    .map(({ role, content, deleted }, index) => ({
      content,
      conversation_id: conversationId,
      deleted,
      message_id: `${conversationId}_${index}`,
      sender: role === "assistant" ? { name: context.botName, uid: bot } : { name: context.userName, uid: user },
      sent_date: new Date(startedAt + index).toISOString().replace("T", " ").replace("Z", ""),
      ...(role === "assistant" && { metadata: { model_name: model } }),
    }));
}

/** The client splits ids on `_`, so their parts are digests. */
function itemsOf(rated: readonly RatedReply[], model: string): Record<string, object> {
  const items: Record<string, object> = {};
  for (const each of rated) {
    const bot = `_bot_${digestOf(each.transcript?.context.botName ?? "")}`;
    const conversationId = `${bot}_${each.user}_${each.startedAt}`;
    let second = Math.floor(each.ratedAt / 1000);
    while (`${conversationId}_${second}` in items) second--;
    items[`${conversationId}_${second}`] = {
      conversation_id: conversationId,
      messages: messagesOf(each, model, bot, conversationId),
      model_name: model,
      text: each.comment ?? "",
      thumbs_up: each.kind !== "thumbs_down",
      user_id: each.user,
      public: each.transcript !== undefined,
    };
  }
  return items;
}

export function chaiverseFeedbackRoutes(services: Services): Hono {
  return new Hono().get("/feedback/:id{.+}", allow("developer"), async (context) => {
    const submission = await services.submissions.find(context.req.param("id"));
    if (!submission) return context.json({ feedback: {}, thumbs_up: 0, thumbs_down: 0 });
    const { id, developer } = submission;
    const caller = callerOf(context);
    requireOwner(caller, developer, id);
    const totals = (await services.arena.engagement.byModel()).get(id);
    return context.json({
      // What an app's users wrote is for the admin who chose to store it.
      feedback: itemsOf(await ratedReplies(services.db, id, { withText: caller.role === "admin" }), id),
      thumbs_up: (totals?.thumbs_up ?? 0) + (totals?.double_thumbs_up ?? 0),
      thumbs_down: totals?.thumbs_down ?? 0,
    });
  });
}
