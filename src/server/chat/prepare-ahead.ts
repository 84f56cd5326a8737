import type { WorkerClient } from "../runtime/client.js";
import type { Model } from "../models/models.js";
import { type Ask, planReply } from "./plan.js";
import { rewardWindowOf } from "./select.js";

/** Tells a model's workers which reply was sent, so that they can use idle time on the conversation's next turn. */
export async function prepareNextTurn(workers: WorkerClient, model: Model, ask: Ask, reply: string): Promise<void> {
  const [member] = model.members;
  // In a blend, or with several choices, too little of the next turn is known.
  if (model.kind !== "basic" || !member || (ask.choices ?? 1) > 1) return;
  const plan = planReply(member, ask);
  const { input, inputBudget: budget, maxOutputTokens: maxReplyTokens } = plan.request;
  if (input.kind !== "chat" || input.conversation.opening) return;
  const { generator, reward } = member.workers;
  const formatter = member.recipe.reward?.formatter;
  await Promise.all([
    workers.prepare(generator, { input, budget, maxReplyTokens, reply }),
    plan.scorer &&
      reward &&
      formatter &&
      workers.prepare(reward, { input: { ...input, formatter }, budget: rewardWindowOf(plan), maxReplyTokens, reply }),
  ]);
}
