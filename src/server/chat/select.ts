import type { Budget } from "../../prompt/truncation.js";
import type { ScoreRequest } from "../../protocol/worker.js";
import type { WorkerClient } from "../runtime/client.js";
import type { Candidate } from "./candidates.js";
import type { ReplyPlan } from "./plan.js";

export interface Selection<Each extends Candidate = Candidate> {
  scorer: "reward" | "likelihood";
  /** Best first. */
  ranked: (Each & { score: number })[];
  /** The context that the reward model saw before each candidate. */
  rewardInput?: string;
  rewardMs: number;
}

export function rank<Each extends Candidate>(
  candidates: readonly Each[],
  scores: readonly (number | undefined)[],
): Selection<Each>["ranked"] {
  return candidates
    .map((candidate, index) => ({ ...candidate, score: scores[index] as number }))
    .sort((a, b) => b.score - a.score);
}

export function rewardWindowOf({ params }: ReplyPlan): Budget {
  return { tokens: params.reward_max_token_input, step: params.truncation_step };
}

/** Undefined when the recipe has no reward model. `prompt` is the context where the request was not a chat. */
export async function scoreReplies(
  workers: WorkerClient,
  plan: ReplyPlan,
  { prompt, replies }: { prompt: string; replies: string[] },
  signal: AbortSignal,
): Promise<{ scores: number[]; rewardInput?: string } | undefined> {
  const { member, request } = plan;
  if (!member.recipe.reward || !member.workers.reward) return undefined;
  const { input } = request;
  const scoring: ScoreRequest = {
    context:
      input.kind === "chat" ? { ...input, formatter: member.recipe.reward.formatter } : { kind: "text", text: prompt },
    replies,
    window: rewardWindowOf(plan),
    maxReplyTokens: request.maxOutputTokens,
    priority: request.priority,
  };
  let rewardInput: string | undefined;
  let scores: number[] = [];
  for await (const event of workers.call(member.workers.reward, "score", scoring, signal)) {
    if (event.type === "accepted") rewardInput = event.prompt;
    if (event.type === "scores") scores = event.scores;
  }
  return { scores, rewardInput };
}

/** Moves the flagged ones behind the others. */
export async function screened<Ranked extends Candidate>(
  { ask, request }: ReplyPlan,
  ranked: Ranked[],
  signal: AbortSignal,
): Promise<Ranked[]> {
  const flags =
    (await ask.screen?.(
      ranked.map(({ text }) => text),
      request.priority,
      signal,
    )) ?? [];
  const flagged = ranked.filter((_, index) => flags[index]).map((each) => ({ ...each, setAside: "flagged" }));
  return [...ranked.filter((_, index) => !flags[index]), ...flagged];
}

/** Orders candidates by the recipe's reward model or, when it has none, by their mean log-probability. */
export async function select<Each extends Candidate>(
  workers: WorkerClient,
  plan: ReplyPlan,
  { prompt, candidates }: { prompt: string; candidates: readonly Each[] },
  signal: AbortSignal,
): Promise<Selection<Each>> {
  const startedAt = performance.now();
  const scored = await scoreReplies(workers, plan, { prompt, replies: candidates.map(({ text }) => text) }, signal);
  const rewardMs = scored ? performance.now() - startedAt : 0;
  const ranked = rank(candidates, scored?.scores ?? candidates.map(({ meanLogprob }) => meanLogprob));
  return {
    scorer: scored ? "reward" : "likelihood",
    ranked: await screened(plan, ranked, signal),
    rewardInput: scored?.rewardInput,
    rewardMs,
  };
}
