import type { ScoreRequest } from "../../common/protocol/worker.js";
import type { WorkerClient } from "../backends/worker/client.js";
import type { Candidate } from "./candidates.js";
import type { ReplyPlan } from "./plan.js";

export interface Selection {
  scorer: "reward" | "likelihood";
  /** Best first. */
  ranked: (Candidate & { score: number })[];
  /** The context that the reward model saw before each candidate. */
  rewardInput?: string;
  rewardMs: number;
}

function rank(candidates: readonly Candidate[], scores: readonly (number | undefined)[]): Selection["ranked"] {
  return candidates
    .map((candidate, index) => ({ ...candidate, score: scores[index] as number }))
    .sort((a, b) => b.score - a.score);
}

/** Orders candidates by the recipe's reward model or, when it has none, by their mean log-probability. */
export async function select(
  workers: WorkerClient,
  { model, params, request }: ReplyPlan,
  generated: { prompt: string; candidates: readonly Candidate[] },
  signal: AbortSignal,
): Promise<Selection> {
  const { candidates } = generated;
  if (!model.recipe.reward || !model.workers.reward) {
    return {
      scorer: "likelihood",
      ranked: rank(
        candidates,
        candidates.map((each) => each.meanLogprob),
      ),
      rewardMs: 0,
    };
  }
  const { input } = request;
  const scoring: ScoreRequest = {
    context:
      input.kind === "chat"
        ? { ...input, formatter: model.recipe.reward.formatter }
        : { kind: "text", text: generated.prompt },
    replies: candidates.map((candidate) => candidate.text),
    window: { tokens: params.reward_max_token_input, step: params.truncation_step },
    maxReplyTokens: request.maxOutputTokens,
  };
  const startedAt = performance.now();
  let rewardInput: string | undefined;
  let scores: number[] = [];
  for await (const event of workers.call(model.workers.reward, "score", scoring, signal)) {
    if (event.type === "accepted") rewardInput = event.prompt;
    if (event.type === "scores") scores = event.scores;
  }
  return { scorer: "reward", ranked: rank(candidates, scores), rewardInput, rewardMs: performance.now() - startedAt };
}
