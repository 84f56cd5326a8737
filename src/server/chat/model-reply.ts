import { digestOf } from "../../blobs/digest.js";
import type { Conversation } from "../../prompt/conversation.js";
import type { Priority } from "../../protocol/turns.js";
import type { WorkerClient } from "../runtime/client.js";
import type { Member, Model, Models } from "../models/models.js";
import { firstThatAnswers } from "./failover.js";
import { type Ask, planReply, type Screen } from "./plan.js";
import {
  buffered,
  replay,
  type Reply,
  type ReplyEvent,
  startMemberReply,
  streamOf,
  type WholeReply,
  wholeReply,
} from "./reply.js";
import { select } from "./select.js";

/** A request's seed also fixes who answers. */
function shuffled(members: readonly Member[], seed: number | undefined): Member[] {
  const draw = seed ?? Math.random();
  return members
    .map((member, index) => ({ member, order: digestOf([draw, index]) }))
    .sort((a, b) => (a.order < b.order ? -1 : 1))
    .map(({ member }) => member);
}

/** Members share the candidates evenly, and the blend's reward model picks. Another member covers for one that fails. */
async function rewardBlendReply(
  workers: WorkerClient,
  members: Member[],
  ask: Ask,
  signal: AbortSignal,
): Promise<Reply> {
  const plan = planReply(members[0] as Member, { ...ask, withCandidates: true });
  const samples = Math.max(plan.choices, plan.params.best_of);
  const parts = await Promise.all(
    members.slice(0, samples).map((_, index) => {
      const count = Math.ceil((samples - index) / members.length);
      const share: Ask = {
        ...ask,
        params: { ...ask.params, best_of: undefined },
        choices: count,
        withCandidates: false,
        isShare: true,
      };
      return firstThatAnswers(
        [...members.slice(index), ...members.slice(0, index)],
        signal,
        async (member, signal) => ({
          ...(await wholeReply(await startMemberReply(workers, member, share, signal))),
          member: member.name,
        }),
      );
    }),
  );
  const candidates = parts.flatMap(({ member, choices }, part) =>
    choices.map((choice) => ({ ...choice, member, part })),
  );
  const selection = await select(workers, plan, { prompt: parts[0]?.accepted.prompt ?? "", candidates }, signal);
  const { member, accepted, promptTokens, summary } = parts[selection.ranked[0]?.part ?? 0] as WholeReply;
  const completionTokens = parts.reduce((sum, part) => sum + part.summary.completionTokens, 0);
  const events: ReplyEvent[] = [
    ...(ask.promptLogprobs ? [{ type: "prompt_logprobs" as const, tokens: promptTokens }] : []),
    ...replay(selection, plan),
    { ...summary, completionTokens, selection },
  ];
  return { member, accepted, events: streamOf(events) };
}

/**
 * Resolves once the model has accepted the request or, unless `ask.stream` is set, has answered it. Until then a blend
 * can turn to another member. Abort `signal` to cancel a reply that is not read to its end.
 */
export function startReply(workers: WorkerClient, model: Model, ask: Ask, signal: AbortSignal): Promise<Reply> {
  const members = shuffled(model.members, ask.seed);
  if (model.kind === "reward_blend") return rewardBlendReply(workers, members, ask, signal);
  return firstThatAnswers(members, signal, async (member, signal) => {
    const reply = await startMemberReply(workers, member, ask, signal);
    return {
      ...(ask.stream ? reply : await buffered(reply)),
      member: model.kind === "blend" ? member.name : undefined,
    };
  });
}

/** One whole reply under the model's own settings, Chai's default limits included. */
export async function chatReply(
  { models, workers, screen }: { models: Models; workers: WorkerClient; screen?: Screen },
  name: string,
  conversation: Conversation,
  signal: AbortSignal,
  priority: Priority,
): Promise<{ text: string; member?: string }> {
  const model = await models.findServing(name);
  if (!model) throw await models.notFound(name);
  const ask: Ask = { input: { kind: "chat", conversation }, params: {}, limits: "defaults", priority, screen };
  const { choices, member } = await wholeReply(await startReply(workers, model, ask, signal));
  return { text: choices[0]?.text ?? "", member };
}
