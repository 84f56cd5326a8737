import { invalid, listSome } from "../../../errors/errors.js";
import type { Score } from "./tally.js";

type Records = ReadonlyMap<string, ReadonlyMap<string, Score>>;

function reachable(records: Records, start: string, follows: (score: Score) => boolean): Set<string> {
  const found = new Set([start]);
  for (const model of found) {
    for (const [opponent, score] of records.get(model) ?? []) if (follows(score)) found.add(opponent);
  }
  return found;
}

/** Models that votes connect, the largest group first. Ratings compare only within a group. */
export function connectedGroups(records: Records): string[][] {
  const groups: Set<string>[] = [];
  for (const model of records.keys()) {
    if (!groups.some((group) => group.has(model))) groups.push(reachable(records, model, () => true));
  }
  return groups.map((group) => [...group]).sort((a, b) => b.length - a.length);
}

/** With no prior, a set of models that never lost or tied against the rest has an infinite rating. */
export function requireFiniteRatings(records: Records, group: readonly string[]): void {
  const start = group[0] as string;
  const notAbove = reachable(records, start, ({ wins, ties }) => wins + ties > 0);
  const notBelow = reachable(records, start, ({ losses, ties }) => losses + ties > 0);
  const unbeaten = notAbove.size < group.length ? group.filter((model) => !notAbove.has(model)) : [...notBelow];
  if (unbeaten.length === group.length) return;
  throw invalid(
    `${listSome(unbeaten)} won every vote against ${listSome(group.filter((model) => !unbeaten.includes(model)))}, ` +
      `so with a prior of 0 the gap is infinite. Leave the prior at its default, or give one above 0.`,
  );
}
