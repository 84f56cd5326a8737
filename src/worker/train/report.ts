import { type Example, isPair, measuredAmong, repliesIn } from "../../examples/example.js";
import type { TrainingReport } from "../../protocol/job.js";
import { clusteredShare, mean, momentsOf } from "../../statistics/estimates.js";
import { auc, aucInterval, clustered, type Scored, winOf } from "../../statistics/ranking.js";

export interface HeldOut {
  example: Example;
  conversation: string;
  /** One for each of its replies. */
  scores: number[];
}

type Measure = Pick<TrainingReport, "metric" | "heldOut" | "interval" | "lengthBaseline">;

const lengthsIn = ({ example }: HeldOut): number[] => repliesIn(example).map((reply) => reply.trim().length);
const conversationOf = ({ conversation }: HeldOut): string => conversation;

function accuracyOf(items: readonly HeldOut[]): Measure {
  const markOf = ([chosen = 0, rejected = 0]: number[]): number => winOf(chosen, rejected);
  const marks = clustered(items, conversationOf, ({ scores }) => markOf(scores));
  return {
    metric: "accuracy",
    heldOut: mean(marks.flat()),
    interval: clusteredShare(momentsOf(marks))?.interval ?? [0, 1],
    lengthBaseline: mean(items.map(lengthsIn).map(markOf)),
  };
}

function aucOf(items: readonly HeldOut[]): Measure {
  const scored = ({ example }: HeldOut, [score = 0]: number[]): Scored => ({
    score,
    label: !isPair(example) && example.label,
  });
  const clusters = clustered(items, conversationOf, (item) => scored(item, item.scores));
  return {
    metric: "auc",
    heldOut: auc(clusters.flat()),
    interval: aucInterval(clusters),
    lengthBaseline: auc(items.map((item) => scored(item, lengthsIn(item)))),
  };
}

export function reportOn(
  all: readonly HeldOut[],
  setting: Pick<TrainingReport, "base" | "formatter" | "windowTokens">,
): TrainingReport {
  const items = measuredAmong(all, ({ example }) => example);
  const measure = items.every(({ example }) => isPair(example)) ? accuracyOf(items) : aucOf(items);
  return {
    ...measure,
    beatsLength: measure.interval[0] > Math.max(measure.lengthBaseline, 1 - measure.lengthBaseline),
    examples: items.length,
    conversations: new Set(items.map(conversationOf)).size,
    ...setting,
  };
}
