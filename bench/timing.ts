import { percentile } from "../src/statistics/estimates.js";

export async function timed<T>(run: () => Promise<T>): Promise<{ result: T; seconds: number }> {
  const startedAt = performance.now();
  const result = await run();
  return { result, seconds: (performance.now() - startedAt) / 1000 };
}

export type Spread = Record<"median" | "min" | "max", number>;

export function spreadOf(values: number[]): Spread {
  return { median: percentile(values, 50), min: Math.min(...values), max: Math.max(...values) };
}

/** The second side's time over the first's, round by round. */
export function ratioOf(first: { seconds: number }[], second: { seconds: number }[]): Spread {
  return spreadOf(first.map(({ seconds }, round) => (second[round]?.seconds ?? NaN) / seconds));
}

export function percentilesOf(seconds: number[]): Record<"p50" | "p90" | "p99", number> {
  return { p50: percentile(seconds, 50), p90: percentile(seconds, 90), p99: percentile(seconds, 99) };
}

/** Runs every side in each round, and reverses their order each time, since only that cancels a machine's drift. */
export async function alternate<Results extends unknown[]>(
  rounds: number,
  sides: { [Side in keyof Results]: (round: number) => Promise<Results[Side]> },
): Promise<{ [Side in keyof Results]: Results[Side][] }> {
  const entries = sides.map((side) => ({ side, results: [] as unknown[] }));
  for (let round = 0; round < rounds; round++) {
    for (const { side, results } of round % 2 === 0 ? entries : entries.toReversed()) results.push(await side(round));
  }
  return entries.map(({ results }) => results) as { [Side in keyof Results]: Results[Side][] };
}
