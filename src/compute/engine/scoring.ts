import { PADDOCK_KEYS } from "../../common/checkpoint/gguf-types.js";
import type { ScoringEvent } from "../../common/protocol/worker.js";
import type { Model } from "../llama/model.js";
import { notANumber } from "./logits.js";
import { type Branch, commonPrefixLength, type Work } from "./work.js";

export interface ScoringTask {
  /** Whole texts, each of at least one token. */
  texts: number[][];
}

/** The matrix [logits, hidden size]; empty for a language model. */
export function rewardHeadOf(model: Model): Float32Array {
  return new Float32Array(Uint8Array.from(Buffer.from(model.metadata(PADDOCK_KEYS.rewardHead) ?? "", "base64")).buffer);
}

/** One logit is the reward; of two, it is the second's probability. */
export function reward(head: Float32Array, hidden: Float32Array): number {
  const logit = (row: number): number =>
    hidden.reduce((sum, value, index) => sum + value * (head[row * hidden.length + index] as number), 0);
  const score = head.length === hidden.length ? logit(0) : 1 / (1 + Math.exp(logit(0) - logit(1)));
  if (!Number.isFinite(score)) throw notANumber();
  return score;
}

/** Scores texts by their last hidden state. What they share is computed once, and so are equal texts. */
export function scoring({ texts }: ScoringTask, head: Float32Array, emit: (event: ScoringEvent) => void): Work {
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
      scores.set(key, reward(head, hidden));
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
