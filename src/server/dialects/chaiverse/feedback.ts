import { z } from "zod";
import { digestOf } from "../../../blobs/digest.js";
import { requireOwner } from "../../accounts/caller.js";
import { route } from "../../accounts/route.js";
import { ratedReplies, type RatedReply } from "../../arena/feedback/rated-replies.js";
import type { Services } from "../services.js";

const messageSchema = z.object({
  content: z.string(),
  conversation_id: z.string(),
  deleted: z.boolean(),
  message_id: z.string(),
  sender: z.object({ name: z.string(), uid: z.string() }),
  sent_date: z.string(),
  metadata: z.object({ model_name: z.string() }).optional(),
});
type ShownMessage = z.infer<typeof messageSchema>;
const itemsSchema = z.record(
  z.string(),
  z.object({
    conversation_id: z.string(),
    messages: z.array(messageSchema),
    model_name: z.string(),
    text: z.string(),
    thumbs_up: z.boolean(),
    user_id: z.string(),
    public: z.boolean(),
  }),
);

/** The client sorts messages by `sent_date`. Only a chat's order is known, so each is a millisecond after the last. */
function messagesOf(rated: RatedReply, model: string, bot: string, conversationId: string): ShownMessage[] {
  const { transcript, user, startedAt } = rated;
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
function itemsOf(rated: readonly RatedReply[], model: string): z.infer<typeof itemsSchema> {
  const items: z.infer<typeof itemsSchema> = {};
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

export const chaiverseFeedbackRoutes = (services: Services) => [
  route("GET /feedback/:id{.+}", "developer", "Show a submission's thumbs")
    .returns(z.object({ feedback: itemsSchema, thumbs_up: z.number(), thumbs_down: z.number() }))
    .handle(async ({ path, caller }) => {
      const submission = await services.submissions.find(path.id, caller);
      // Any other id is that of a model of the folder, which is an admin's.
      if (!submission && caller.role !== "admin") return { feedback: {}, thumbs_up: 0, thumbs_down: 0 };
      const { id = path.id, developer = caller.name } = submission ?? {};
      requireOwner(caller, developer, id);
      const totals = (await services.arena.engagement.byModel()).get(id);
      return {
        // What an app's users wrote is for the admin who chose to store it.
        feedback: itemsOf(await ratedReplies(services.db, id, { withText: caller.role === "admin" }), id),
        thumbs_up: (totals?.thumbs_up ?? 0) + (totals?.double_thumbs_up ?? 0),
        thumbs_down: totals?.thumbs_down ?? 0,
      };
    }),
];
