import type { ScoringEvent } from "../../common/protocol/worker.js";
import type { Head } from "./head.js";
import { notANumber } from "./logits.js";
import { type Branch, commonPrefixLength, type Work } from "./work.js";

export interface ScoringTask {
  /** Whole texts, each of at least one token. */
  texts: number[][];
}

/** One logit is the reward; of two, it is the second's probability. */
export function rewardOf([first = NaN, second]: Float32Array): number {
  const score = second === undefined ? first : 1 / (1 + Math.exp(first - second));
  if (!Number.isFinite(score)) throw notANumber();
  return score;
}

/** Scores texts by their last hidden state. What they share is computed once, and so are equal texts. */
export function scoring({ texts }: ScoringTask, head: Head, emit: (event: ScoringEvent) => void): Work {
  const distinct = new Map(texts.map((text) => [text.join(), text]));
  const [first = []] = texts;
  const sharedLength = Math.min(...texts.map((text) => Math.min(text.length - 1, commonPrefixLength(first, text))));
  const scores = new Map<string, number>();

  const branches = [...distinct].map(([key, text]): Branch => ({
    tokens: text.slice(sharedLength),
    maxTokens: text.length - sharedLength,
    get finished() {
      return scores.has(key);
    },
    accept(hidden) {
      scores.set(key, rewardOf(head(hidden)));
      if (scores.size === distinct.size) {
        emit({ type: "scores", scores: texts.map((each) => scores.get(each.join()) as number) });
      }
    },
  }));
  return {
    prompt: first.slice(0, sharedLength),
    branches,
    branchOutput: "hidden",
    promptLogitsFrom: sharedLength,
    acceptPromptLogits: () => undefined,
  };
}
