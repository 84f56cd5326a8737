import type { ScoringEvent, VectorsEvent } from "../../protocol/worker.js";
import type { Head } from "./head.js";
import { notANumber } from "./logits.js";
import { type Branch, commonPrefixLength, type Work } from "./work.js";

export interface EngineScoreRequest {
  /** Whole texts, each of at least one token. */
  texts: number[][];
}

/** One logit is the reward; of two, it is the second's probability. */
export function rewardOf([first = NaN, second]: Float32Array): number {
  const score = second === undefined ? first : 1 / (1 + Math.exp(first - second));
  if (!Number.isFinite(score)) throw notANumber();
  return score;
}

/** Reads a value from each text's last hidden state. What they share is computed once, and so are equal texts. */
export function reading<Value>(
  texts: readonly number[][],
  read: (hidden: Float32Array) => Value,
  deliver: (values: Value[]) => void,
): Work {
  const distinct = new Map(texts.map((text) => [text.join(), text]));
  const [first = []] = texts;
  const sharedLength = Math.min(...texts.map((text) => Math.min(text.length - 1, commonPrefixLength(first, text))));
  const values = new Map<string, Value>();

  const branches = [...distinct].map(([key, text]): Branch => ({
    tokens: text.slice(sharedLength),
    maxTokens: text.length - sharedLength,
    get finished() {
      return values.has(key);
    },
    accept(hidden) {
      values.set(key, read(hidden));
      if (values.size === distinct.size) deliver(texts.map((each) => values.get(each.join()) as Value));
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

export function scoring({ texts }: EngineScoreRequest, head: Head, emit: (event: ScoringEvent) => void): Work {
  return reading(
    texts,
    (hidden) => rewardOf(head(hidden)),
    (scores) => emit({ type: "scores", scores }),
  );
}

export function embedding({ texts }: EngineScoreRequest, head: Head, emit: (event: VectorsEvent) => void): Work {
  const vectorOf = (hidden: Float32Array): number[] => {
    const vector = [...head(hidden)];
    if (!vector.every(Number.isFinite)) throw notANumber();
    return vector;
  };
  return reading(texts, vectorOf, (vectors) => emit({ type: "vectors", vectors }));
}
