import { type Context, Hono } from "hono";
import { z } from "zod";
import { PaddockError } from "../../../errors/errors.js";
import { LIMITS } from "../../../input/limits.js";
import type { Message } from "../../../prompt/conversation.js";
import { formatterChoiceSchema } from "../../../prompt/formatter.js";
import { boundedArray, validate } from "../../../input/validation.js";
import { givenParamsSchema } from "../../../protocol/parameters.js";
import { type Ask, planReply } from "../../chat/plan.js";
import { type Reply, wholeReply } from "../../chat/reply.js";
import { scoreReplies } from "../../chat/select.js";
import { nameField } from "../chat-ask.js";
import { openExchange } from "../exchange.js";
import { allow } from "../../accounts/identify.js";
import { servingModel } from "../names.js";
import { detailsOf, usageOf } from "../reply-details.js";
import { extensionFields, extensionsOf, jsonBody } from "../../http/requests.js";
import type { Services } from "../services.js";

export const chatSchema = z.object({
  memory: z.string().nullish(),
  prompt: z.string().nullish(),
  bot_name: nameField,
  user_name: nameField.nullish(),
  chat_history: boundedArray(z.object({ sender: z.string(), message: z.string() }), 0, LIMITS.messages),
  generation_params: givenParamsSchema.nullish(),
  formatter: formatterChoiceSchema.nullish(),
  ...extensionFields,
});

export const scoreSchema = z.object({
  conversation_state: chatSchema,
  responses: boundedArray(z.string(), 1, LIMITS.candidates),
});

export function toAsk(body: z.infer<typeof chatSchema>): Ask {
  const messages = body.chat_history.map(({ sender, message }): Message => ({
    role: sender === body.bot_name ? "assistant" : "user",
    content: message,
  }));
  const conversation = {
    memory: body.memory ?? "",
    example: body.prompt ?? "",
    botName: body.bot_name,
    userName: body.user_name ?? "You",
    messages,
  };
  return {
    input: { kind: "chat", conversation, formatter: body.formatter },
    params: body.generation_params ?? {},
    limits: "defaults",
    ...extensionsOf(body),
  };
}

async function chat(services: Services, context: Context, name: string): Promise<Response> {
  const body = validate(chatSchema, await jsonBody(context), "chat request");
  const ask = toAsk(body);
  const { id, model, replies, close } = await openExchange(context, services, {
    name,
    asks: [ask],
    body,
    idPrefix: "chatcmpl",
    isExact: true,
  });
  const reply = await wholeReply(replies[0] as Reply).finally(close);
  return context.json({
    ...detailsOf([reply], body),
    model_input: reply.accepted.prompt,
    reward_input: reply.summary.selection?.rewardInput ?? null,
    model_output: reply.choices[0]?.text,
    model_name: model,
    completion_id: id,
    usage: usageOf([reply]),
  });
}

/** By the reward model of the heaviest arm that has one, so that scores from different calls compare. */
async function score(services: Services, context: Context, name: string): Promise<Response> {
  const { arms } = await services.endpoints.require(name);
  const { conversation_state, responses } = validate(scoreSchema, await jsonBody(context), "score request");
  for (const { model } of arms.toSorted((a, b) => b.weight - a.weight)) {
    const member = (await servingModel(services, model, context.req.raw.signal)).members.find(
      ({ recipe }) => recipe.reward,
    );
    const scored =
      member &&
      (await scoreReplies(
        services.workers,
        planReply(member, toAsk(conversation_state)),
        { prompt: "", replies: responses },
        context.req.raw.signal,
      ));
    if (scored) return context.json({ scores: scored.scores, reward_input: scored.rewardInput, model_name: model });
  }
  throw new PaddockError(
    "conflict",
    `No model of ${name} has a reward model to score with. Promote one that has a reward_repo.`,
  );
}

export function chaiverseChatRoutes(services: Services): Hono {
  return new Hono()
    .post("/models/:id{.+}/chat", allow("user"), (context) => chat(services, context, context.req.param("id")))
    .post("/endpoints/:name/chat", allow("user"), async (context) => {
      const { name } = await services.endpoints.require(context.req.param("name"));
      return chat(services, context, name);
    })
    .post("/endpoints/:name/score", allow("user"), (context) => score(services, context, context.req.param("name")));
}
