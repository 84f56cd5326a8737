// Which of several is the best. The state, the ranks, the probabilities and the lead all come from one set of e-values.
import { evidenceAbove, type Gap, intervalOf, mirrored, multiplied, THRESHOLD } from "./e-process.js";

/** Beyond this, a forecast of the outcomes that are needed says nothing. */
const MOST_GROWTH = 1e6;

/** How far the first is ahead of the second. */
export type Gaps = (first: string, second: string) => Gap;

/** In the gaps' own unit. */
export interface Scale {
  /** A gap under this changes little. */
  smallestUseful: number;
  /** As for `intervalOf`. */
  reach: number;
  /** How many contests share the 5% of errors. By default there is one. */
  among?: number;
}

export interface Placed {
  name: string;
  /** One more than the number that are shown to be better. */
  rank: number;
  /** Each starts with an equal share, which is divided by the evidence that it is not the best. */
  probabilityBest: number;
}

export interface Contest {
  /** The leader first. */
  placed: Placed[];
  /** "decided" means that only the leader has rank 1, and "level" that all with rank 1 are within a useful gap of it. */
  state: "decided" | "level" | "open";
  /** Over the next with rank 1 or, if there is none, the runner-up. Its interval leaves out zero only once decided. */
  lead: { over: string; estimate: number; interval: [low: number, high: number] };
  /** While it is open: whether all the votes would close it, were it not for one voter's part in them. */
  turnsOnOne: boolean;
  /** While it is open: whether the rest contradict one voter. */
  isDisputed: boolean;
  /** While it is open: how many times the outcomes so far would close it, if the gaps are what they seem. */
  growth: number | null;
}

const least = (gaps: readonly Gap[], bar: number): number => Math.min(...gaps.map((gap) => evidenceAbove(gap, bar)));

/** Closed testing: some of them are better if their mean e-value reaches the threshold. */
function countBetter(evidence: readonly number[], threshold: number): number {
  let sum = 0;
  const first = evidence
    .toSorted((a, b) => a - b)
    .findIndex((value, index) => (sum += value) >= threshold * (index + 1));
  return first < 0 ? 0 : evidence.length - first;
}

/** The least growth, to within 5%, at which `closes` holds. */
function growthUntil(closes: (times: number) => boolean): number {
  let [low, high] = [1, MOST_GROWTH];
  while (high > 1.05 * low) {
    const middle = Math.sqrt(low * high);
    if (closes(middle)) high = middle;
    else low = middle;
  }
  return high;
}

/**
 * `names` are two or more, the highest estimate first. `withoutOne` are the gaps with each voter left out in turn, and
 * a claim counts only as far as all of those support it too.
 */
export function judgeContest(
  names: readonly string[],
  gaps: Gaps,
  { smallestUseful, reach, among = 1 }: Scale,
  withoutOne: readonly Gaps[] = [],
): Contest {
  const [leader, runnerUp] = names as [string, string];
  // The leader is picked from all of a rival's opponents, so evidence against that rival from it alone takes this much.
  const threshold = THRESHOLD * among * (names.length - 1);
  const viewsOf = (first: string, second: string, views: readonly Gaps[]): Gap[] =>
    views.map((view) => view(first, second));
  const isLevel = (views: readonly Gap[]): boolean =>
    least([...views, ...views.map(mirrored)], -smallestUseful) >= threshold;

  function judge(views: readonly Gaps[]): { placed: Placed[]; rivals: string[]; state: Contest["state"] } {
    const judged = names.map((name, place) => {
      const against = names.flatMap((other, above) =>
        above === place ? [] : above < place ? least(viewsOf(other, name, views), 0) : 0,
      );
      const mean = against.reduce((sum, value) => sum + value) / against.length;
      return { name, rank: 1 + countBetter(against, THRESHOLD * among), weight: 1 / Math.max(1, mean) };
    });
    const total = judged.reduce((sum, { weight }) => sum + weight, 0);
    const rivals = judged.slice(1).flatMap(({ name, rank }) => (rank === 1 ? name : []));
    const areLevel = rivals.every((rival) => isLevel(viewsOf(leader, rival, views)));
    return {
      placed: judged.map(({ name, rank, weight }) => ({ name, rank, probabilityBest: weight / total })),
      rivals,
      state: rivals.length === 0 ? "decided" : areLevel ? "level" : "open",
    };
  }

  const views = [gaps, ...withoutOne];
  const { placed, rivals, state } = judge(views);
  const over = rivals[0] ?? runnerUp;
  const ends = viewsOf(leader, over, views).flatMap((gap) => intervalOf(gap, reach, threshold));
  const lead: Contest["lead"] = {
    over,
    estimate: gaps(leader, over).estimate,
    interval: [Math.min(...ends), Math.max(...ends)],
  };
  if (state !== "open") return { placed, state, lead, turnsOnOne: false, isDisputed: false, growth: null };

  const ofAll = withoutOne.length > 0 ? judge([gaps]).state : state;
  const isDisputed = rivals.some((rival) => {
    const { estimate } = gaps(leader, rival);
    return viewsOf(leader, rival, withoutOne).some(
      (rest) =>
        (ofAll === "decided" && rest.estimate < 0) ||
        Math.max(evidenceAbove(rest, estimate), evidenceAbove(mirrored(rest), -estimate)) >= threshold,
    );
  });
  const growths = rivals.map((rival) => {
    const gap = gaps(leader, rival);
    return growthUntil((times) => least([multiplied(gap, times)], 0) >= threshold || isLevel([multiplied(gap, times)]));
  });
  const growth = Math.max(...growths);
  return {
    placed,
    state,
    lead,
    turnsOnOne: ofAll !== "open",
    isDisputed,
    growth: growth < MOST_GROWTH ? growth : null,
  };
}

/** Stretches intervals upwards, so that none has more wholly above it than its rank allows. */
export function stretchedToRanks(rows: readonly { rank: number; interval: [number, number] }[]): [number, number][] {
  const lows = rows.map(({ interval }) => interval[0]).sort((a, b) => b - a);
  return rows.map(({ rank, interval: [low, high] }) => [low, Math.max(high, lows[rank - 1] ?? high)]);
}
