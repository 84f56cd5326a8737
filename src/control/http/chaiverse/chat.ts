import { Hono } from "hono";
import { z } from "zod";
import type { Message } from "../../../common/prompt/conversation.js";
import { formatterChoiceSchema } from "../../../common/prompt/formatter.js";
import { boundedArray, validate } from "../../../common/validation.js";
import { givenParamsSchema } from "../../catalog/generation-params.js";
import type { Ask } from "../../serving/plan.js";
import { startReply, wholeReply } from "../../serving/reply.js";
import { detailsOf, usageOf } from "../reply-details.js";
import { extensionFields, extensionsOf, jsonBody, MAX_MESSAGES, type Services, servingModel } from "../requests.js";

/** A name is repeated in every message of the prompt. */
const name = z.string().max(200);

const chatSchema = z.object({
  memory: z.string().nullish(),
  prompt: z.string().nullish(),
  bot_name: name,
  user_name: name.nullish(),
  chat_history: boundedArray(z.object({ sender: z.string(), message: z.string() }), 0, MAX_MESSAGES),
  generation_params: givenParamsSchema.nullish(),
  formatter: formatterChoiceSchema.nullish(),
  ...extensionFields,
});

function toAsk(body: z.infer<typeof chatSchema>): Ask {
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

export function chaiverseChatRoutes(services: Services): Hono {
  return new Hono().post("/:id{.+}/chat", async (context) => {
    const model = await servingModel(services, context.req.param("id"));
    const ask = toAsk(validate(chatSchema, await jsonBody(context), "chat request"));
    const reply = await wholeReply(await startReply(services.workers, model, ask, context.req.raw.signal));
    return context.json({
      ...detailsOf([reply], ask.withCandidates),
      model_input: reply.accepted.prompt,
      reward_input: reply.summary.selection?.rewardInput ?? null,
      model_output: reply.choices[0]?.text,
      model_name: model.name,
      usage: usageOf([reply]),
    });
  });
}
