import { z } from "zod";
import type { Arm } from "./arms.js";

/** Older ones drop out of comparisons. */
const MAX_SPLITS = 200;

/** A span of time in which an endpoint's weights did not change. An endpoint keeps them newest first. */
export const splitsSchema = z.array(z.object({ id: z.number(), since: z.number(), models: z.array(z.string()) }));
export type Splits = z.infer<typeof splitsSchema>;

export function withNewSplit(splits: Splits, arms: readonly Arm[]): Splits {
  const split = { id: (splits[0]?.id ?? 0) + 1, since: Date.now(), models: arms.map(({ model }) => model) };
  return [split, ...splits].slice(0, MAX_SPLITS);
}

/** The current one's id, if it has several arms to compare. */
export const contestedSplit = ([current]: Splits): number | undefined =>
  current && current.models.length > 1 ? current.id : undefined;

export interface SharedTime {
  models: string[];
  /** The ids of the splits in which all of them served. */
  splits: number[];
  since: number;
  /** Null while they still do. */
  until: number | null;
}

/** Of the arms that last served side by side. */
export function sharedTimeIn(splits: Splits): SharedTime | undefined {
  const latest = splits.findIndex(({ models }) => models.length > 1);
  const models = splits[latest]?.models;
  if (!models) return undefined;
  const shared = splits.filter((split) => models.every((model) => split.models.includes(model)));
  const [since, until] = [shared.at(-1)?.since as number, splits[latest - 1]?.since ?? null];
  return { models, splits: shared.map(({ id }) => id), since, until };
}
