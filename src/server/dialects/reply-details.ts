import type { Truncation } from "../../prompt/truncation.js";
import type { Accepted, FinishReason } from "../../protocol/worker.js";
import type { Candidate } from "../chat/candidates.js";
import type { ReplySummary } from "../chat/reply.js";
import type { Selection } from "../chat/select.js";
import type { ExtensionFields } from "../http/requests.js";

export interface Finished {
  accepted: Accepted;
  summary: ReplySummary;
  member?: string;
}

export interface TruncationInfo {
  dropped_messages: number;
  shortened: Truncation["shortened"];
}

/** paddock's own fields, the same in every dialect. */
export interface ReplyDetails {
  warnings?: string[];
  member?: string;
  prompt?: string;
  truncation?: TruncationInfo;
  timings: Record<"queue_ms" | "prefill_ms" | "decode_ms" | "reward_ms", number>;
  scorer?: Selection["scorer"];
  reward_input?: string;
  candidates?: {
    text: string;
    score: number;
    finish_reason: FinishReason;
    member?: string;
    set_aside?: Candidate["setAside"];
  }[];
}

export function truncationOf(truncation: Truncation | undefined): TruncationInfo | undefined {
  return truncation && { dropped_messages: truncation.droppedMessages, shortened: truncation.shortened };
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

/** Times add up over a request's prompts, and lists are joined. */
export function detailsOf(replies: readonly Finished[], wanted: ExtensionFields): ReplyDetails {
  const milliseconds = (time: (summary: ReplySummary) => number): number =>
    Math.round(10 * total(replies, ({ summary }) => time(summary))) / 10;
  const truncation = replies.find(({ accepted }) => accepted.truncation)?.accepted.truncation;
  const selections = wanted.return_candidates ? replies.flatMap(({ summary }) => summary.selection ?? []) : undefined;
  const warnings = [...new Set(replies.flatMap(({ summary }) => summary.warnings ?? []))];
  return {
    warnings: warnings.length > 0 ? warnings : undefined,
    member: replies[0]?.member,
    prompt: wanted.return_prompt ? replies[0]?.accepted.prompt : undefined,
    truncation: truncationOf(truncation),
    timings: {
      queue_ms: milliseconds((summary) => summary.queueMs),
      prefill_ms: milliseconds((summary) => summary.prefillMs),
      decode_ms: milliseconds((summary) => summary.decodeMs),
      reward_ms: milliseconds((summary) => summary.selection?.rewardMs ?? 0),
    },
    scorer: selections?.[0]?.scorer,
    reward_input: selections?.[0]?.rewardInput,
    candidates: selections?.flatMap(({ ranked }) =>
      ranked.map(({ text, score, reason, member, setAside }) => ({
        text,
        score,
        finish_reason: reason,
        member,
        set_aside: setAside,
      })),
    ),
  };
}
