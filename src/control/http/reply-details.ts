import type { Accepted } from "../../common/protocol/worker.js";
import type { ReplySummary } from "../serving/reply.js";

export interface Finished {
  accepted: Accepted;
  summary: ReplySummary;
  member?: string;
}

const total = (replies: readonly Finished[], count: (reply: Finished) => number): number =>
  replies.reduce((sum, reply) => sum + count(reply), 0);

/** A prompt counts once, however many candidates came from it; every candidate's tokens count. */
export function usageOf(replies: readonly Finished[]): object {
  const prompt = total(replies, ({ accepted }) => accepted.promptTokens);
  const completion = total(replies, ({ summary }) => summary.completionTokens);
  return {
    prompt_tokens: prompt,
    completion_tokens: completion,
    total_tokens: prompt + completion,
    prompt_tokens_details: { cached_tokens: total(replies, ({ summary }) => summary.cachedTokens) },
  };
}

/** paddock's own fields, the same in every dialect. Times add up over a request's prompts, and lists are joined. */
export function detailsOf(replies: readonly Finished[], withCandidates: boolean | undefined): object {
  const milliseconds = (time: (summary: ReplySummary) => number): number =>
    Math.round(10 * total(replies, ({ summary }) => time(summary))) / 10;
  const truncation = replies.find(({ accepted }) => accepted.truncation)?.accepted.truncation;
  const selections = withCandidates ? replies.flatMap(({ summary }) => summary.selection ?? []) : undefined;
  return {
    member: replies[0]?.member,
    truncation: truncation && { dropped_messages: truncation.droppedMessages, shortened: truncation.shortened },
    timings: {
      queue_ms: milliseconds((summary) => summary.queueMs),
      prefill_ms: milliseconds((summary) => summary.prefillMs),
      decode_ms: milliseconds((summary) => summary.decodeMs),
      reward_ms: milliseconds((summary) => summary.selection?.rewardMs ?? 0),
    },
    scorer: selections?.[0]?.scorer,
    reward_input: selections?.[0]?.rewardInput,
    candidates: selections?.flatMap(({ ranked }) =>
      ranked.map(({ text, score, reason, member }) => ({ text, score, finish_reason: reason, member })),
    ),
  };
}
