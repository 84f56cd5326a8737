export const REPORTED_PERCENTILES = [5, 10, 20, 30, 40, 50, 60, 70, 80, 90, 95, 99] as const;

/** Interpolates linearly between the sorted values, as numpy does. `values` must not be empty. */
export function percentile(values: readonly number[], q: number): number {
  const sorted = values.toSorted((a, b) => a - b);
  const position = ((sorted.length - 1) * q) / 100;
  const below = sorted[Math.floor(position)] as number;
  return below + ((sorted[Math.ceil(position)] as number) - below) * (position % 1);
}

export function mean(values: readonly number[]): number {
  return values.reduce((sum, value) => sum + value, 0) / values.length;
}
