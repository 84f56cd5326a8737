import { createHash } from "node:crypto";
import type { Sampling } from "../../common/protocol/worker.js";
import { largest, maximum, notANumber } from "./logits.js";

interface Choices {
  ids: number[];
  /** In proportion to probability; the likeliest has 1. */
  weights: number[];
}

/** Draws tokens for one candidate, in transformers' order: penalties, temperature, top-k, top-p, min-p. */
export class Sampler {
  private readonly counts = new Map<number, number>();
  private draws = 0;

  constructor(
    private readonly settings: Sampling,
    /** Names this candidate's random stream. */
    private readonly stream: string,
    private readonly tokens: { prompt: ReadonlySet<number>; banned: ReadonlySet<number> },
  ) {}

  /** Leaves `logits` as they were. */
  sample(logits: Float32Array): number {
    const originals = this.penalize(logits);
    const { ids, weights } = this.choices(logits);
    for (const [id, logit] of originals) logits[id] = logit;

    let remaining = this.random() * weights.reduce((sum, weight) => sum + weight, 0);
    const token = ids.find((_, index) => (remaining -= weights[index] as number) < 0) ?? ids[0];
    if (token === undefined) throw notANumber();
    this.note(token);
    return token;
  }

  /** Moves on as if it had just drawn `token`. */
  note(token: number): void {
    this.counts.set(token, (this.counts.get(token) ?? 0) + 1);
    this.draws++;
  }

  /** Changes the few logits in place, which is cheaper than a copy, and returns what they were. */
  private penalize(logits: Float32Array): Map<number, number> {
    const { repetitionPenalty, presencePenalty, frequencyPenalty } = this.settings;
    const originals = new Map<number, number>();
    const change = (id: number, adjust: (logit: number) => number): void => {
      if (!originals.has(id)) originals.set(id, logits[id] as number);
      logits[id] = adjust(logits[id] as number);
    };
    if (repetitionPenalty !== 1) {
      for (const id of new Set([...this.tokens.prompt, ...this.counts.keys()])) {
        change(id, (logit) => (logit > 0 ? logit / repetitionPenalty : logit * repetitionPenalty));
      }
    }
    if (presencePenalty !== 0 || frequencyPenalty !== 0) {
      for (const [id, count] of this.counts) change(id, (logit) => logit - presencePenalty - count * frequencyPenalty);
    }
    for (const id of this.tokens.banned) change(id, () => -Infinity);
    return originals;
  }

  private choices(logits: Float32Array): Choices {
    const { temperature, topK, topP, minP } = this.settings;
    if (temperature === 0) return { ids: largest(logits, 1), weights: [1] };
    const top = topK > 0 && topK < logits.length ? largest(logits, topK) : undefined;
    const max = top?.[0] === undefined ? maximum(logits) : (logits[top[0]] as number);
    const weightOf = (id: number): number => Math.exp(((logits[id] as number) - max) / temperature);
    // Tokens this unlikely hold less than 1 - topP between them, so they need not be sorted to be ruled out.
    const floor = Math.max(minP, (1 - topP) / logits.length, Number.MIN_VALUE);

    const ids: number[] = [];
    let total = 0;
    for (let index = 0; index < (top ?? logits).length; index++) {
      const id = top?.[index] ?? index;
      const weight = weightOf(id);
      total += weight;
      if (weight >= floor) ids.push(id);
    }
    if (topP === 1) return { ids, weights: ids.map(weightOf) };

    const weights = ids.sort((a, b) => (logits[b] as number) - (logits[a] as number)).map(weightOf);
    let kept = 0;
    for (let mass = 0; kept < ids.length && mass < topP * total; kept++) mass += weights[kept] as number;
    return { ids: ids.slice(0, kept), weights: weights.slice(0, kept) };
  }

  /** Uniform in [0, 1), and a function of the stream and the count alone. */
  private random(): number {
    return createHash("sha256").update(`${this.stream}/${this.draws}`).digest().readUIntBE(0, 6) / 2 ** 48;
  }
}
