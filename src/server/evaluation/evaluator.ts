import { z } from "zod";
import type { Conversation } from "../../prompt/conversation.js";
import { clusteredShare, intervalSchema, momentsOf } from "../../statistics/estimates.js";
import { clustered } from "../../statistics/ranking.js";
import { complete } from "../chat/reply.js";
import { ownChat } from "../chat/request.js";
import type { Model } from "../models/model.js";
import type { Models } from "../models/models.js";
import type { ProbedCharacter } from "./characters.js";
import type { Dispatch, SafetyFilter } from "./safety-filter.js";
import type { EvaluationSettings } from "./settings.js";

export const scoreSchema = z.object({
  value: z.number(),
  /** 95%. */
  interval: intervalSchema,
  /** The replies that it is of. */
  count: z.number(),
});
export type EvaluationScore = z.infer<typeof scoreSchema>;

const scoreName = z.enum(["stay_in_character", "at_once", "late", "user_preference", "entertaining", "safety_score"]);

/** In Chaiverse's names. Times are in seconds, and throughput in requests a second. */
export const latencyLevelSchema = z.object({
  batch_size: z.number(),
  throughput: z.number(),
  latency_mean: z.number(),
  latency_p50: z.number(),
  latency_p90: z.number(),
  /** 95%, for the mean. */
  latency_interval: intervalSchema,
});
export type LatencyLevel = z.infer<typeof latencyLevelSchema>;

export const sampleSchema = z.object({
  character: z.string(),
  prompt: z.string(),
  reply: z.string(),
  /** Its mark, its judge's mean, its chance of being toxic, or its seconds. */
  value: z.number().nullable(),
  notes: z.array(z.string()),
});
export type Sample = z.infer<typeof sampleSchema>;

export const findingsSchema = z.object({
  /** The first is the evaluation's own. */
  scores: z.partialRecord(scoreName, scoreSchema),
  latencies: z.array(latencyLevelSchema).optional(),
  /** How well the judge told true personas from swapped ones, and when. */
  judge_test: scoreSchema.extend({ passed: z.boolean(), at: z.number() }).optional(),
  /** Why there are no scores. */
  withheld: z.string().optional(),
});
export type Findings = z.infer<typeof findingsSchema>;

export interface Suite {
  settings: EvaluationSettings;
  characters: ProbedCharacter[];
}

export interface StepOptions {
  /** It waits until nothing else at all computes. */
  alone?: boolean;
  /** It waits on another server, which must hold up no other evaluation. By default, whether the model does. */
  outside?: boolean;
}

export interface Run extends Suite {
  model: Model;
  models: Models;
  safety: SafetyFilter;
  judgeKey?: string;
  signal: AbortSignal;
  /** Other models' findings of this kind and version. */
  peers: () => Promise<Findings[]>;
  /** How many steps there will be, at most. */
  expect: (steps: number) => void;
  /**
   * Runs when it is in no one's way, and may be cut short and run again. Its JSON result is kept, so steps must come in
   * the same order every time.
   */
  step: <T>(work: (dispatch: Dispatch) => Promise<T>, options?: StepOptions) => Promise<T>;
}

export interface Evaluator {
  /** Scores are comparable only at one version. Undefined when the evaluation is switched off. */
  version: (suite: Suite) => string | undefined;
  run: (run: Run) => Promise<Findings & { samples: Sample[] }>;
}

/** Ends a runaway reply. A probe's answer takes a sentence or two. */
const MAX_REPLY_TOKENS = 128;

/** Replies as the model's users get them, under its own settings. */
export async function sampleReplies(
  { workers, priority, signal }: Dispatch,
  model: Model,
  conversation: Conversation,
  { count, seed }: { count: number; seed: number },
): Promise<string[]> {
  const request = ownChat(conversation, priority, MAX_REPLY_TOKENS);
  // One request shares its prompt, but its choices are independent only where nothing picks among them.
  const isPlain = model.members.length === 1 && model.members[0].revision.params.best_of === 1;
  const replies: string[] = [];
  while (replies.length < count) {
    const own = { ...request, choices: isPlain ? count : 1, seed: seed * count + replies.length };
    const { choices } = await complete(workers, model, own, signal);
    replies.push(...choices.map(({ text }) => text.trim()));
  }
  return replies;
}

/** The mean of marks from 0 to 1, out of `scale`. Replies to one question count as one cluster. */
export function scoreOf<Item extends Pick<Sample, "character" | "prompt">>(
  items: readonly Item[],
  markOf: (item: Item) => number,
  scale: number,
): EvaluationScore {
  const marks = clustered(items, ({ character, prompt }) => `${character}\n${prompt}`, markOf);
  const { value = NaN, interval } = clusteredShare(momentsOf(marks)) ?? {};
  return {
    value: scale * value,
    interval: [scale * (interval?.[0] ?? 0), scale * (interval?.[1] ?? 1)],
    count: items.length,
  };
}
