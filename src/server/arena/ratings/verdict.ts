import { listSome } from "../../../errors/errors.js";
import { type Contender, type Contest, SMALLEST_USEFUL_POINTS } from "./contest.js";

const percent = (probability: number): string =>
  probability > 0.99 ? "over 99%" : `${Math.round(100 * probability)}%`;
const names = (contenders: readonly Contender[]): string => listSome(contenders.map(({ name }) => name));

/** What is decided, and what the rest needs. `what` is a plural, such as "models". */
export function verdictInWords({ contenders, state, moreVotes }: Contest, what: string): string {
  const [leader, second] = contenders as [Contender, Contender];
  const field = `Of the ${contenders.length} ${what}`;
  const lead = `${Math.round(second.gap)} ± ${Math.round(second.margin)} points ahead of ${second.name}`;
  const chance = `${percent(leader.probabilityBest)} likely to be the best`;
  if (state === "decided") return `${field}, people prefer ${leader.name}: it is ${chance}, and ${lead}.`;

  const beaten = contenders.slice(1).filter(({ gap, margin }) => gap > margin);
  const behind = beaten.length > 0 ? ` Clearly behind it: ${names(beaten)}.` : "";
  if (state === "level") {
    return `${field}, ${leader.name} is a safe choice: it is ${lead}, and none is ${SMALLEST_USEFUL_POINTS} points better.${behind}`;
  }
  const outcome =
    second.gap < SMALLEST_USEFUL_POINTS
      ? `settle it, or show that the gap is under ${SMALLEST_USEFUL_POINTS} points`
      : "settle it, if the gap holds";
  return (
    `${field}, the best is not decided. ${leader.name} leads: it is ${chance}, and ${lead}.${behind} ` +
    `About ${moreVotes?.toLocaleString("en")} more votes would ${outcome}.`
  );
}
