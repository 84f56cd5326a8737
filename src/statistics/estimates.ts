import { z } from "zod";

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

export const Z_95 = 1.96;

/** With fewer users, their spread says too little for an interval. */
export const FEWEST_USERS = 5;

export const intervalSchema = z.tuple([z.number(), z.number()]);

export const estimateSchema = z.object({
  value: z.number(),
  standard_error: z.number().nullable(),
  /** 95%. */
  interval: intervalSchema.nullable(),
});
export type Estimate = z.infer<typeof estimateSchema>;

/** Sums over users, each of whom gives a numerator y and a denominator x. */
export interface Moments {
  users: number;
  x: number;
  y: number;
  xx: number;
  xy: number;
  yy: number;
}

/** Student's t at 97.5%, to within 2% from three degrees of freedom. */
export const student = (freedom: number): number => Z_95 + 2.4 / freedom + 3.4 / freedom ** 2;

/** Unlike the usual interval, it has a width at 0 and 1. */
function wilson(p: number, n: number, z: number): [number, number] {
  const centre = p + z ** 2 / (2 * n);
  const margin = z * Math.sqrt((p * (1 - p)) / n + z ** 2 / (4 * n ** 2));
  const scale = 1 + z ** 2 / n;
  // Rounding would leave 0 and 1 just outside their own intervals.
  return [p === 0 ? 0 : (centre - margin) / scale, p === 1 ? 1 : (centre + margin) / scale];
}

/** For one independent answer from each of `n` users. */
export function proportion(successes: number, n: number): Estimate | null {
  if (n === 0) return null;
  const p = successes / n;
  return { value: p, standard_error: Math.sqrt((p * (1 - p)) / n), interval: wilson(p, n, Z_95) };
}

/** The sum of y over the sum of x, with an error that is clustered by user. */
export function clusteredRatio({ users, x, y, xx, xy, yy }: Moments): Estimate | null {
  if (!x) return null;
  const value = y / x;
  if (users < FEWEST_USERS) return { value, standard_error: null, interval: null };
  const error = Math.sqrt((users / (users - 1)) * Math.max(0, yy - 2 * value * xy + value ** 2 * xx)) / x;
  const margin = student(users - 1) * error;
  return { value, standard_error: error, interval: [Math.max(0, value - margin), value + margin] };
}

/** A ratio that is a share. Its interval is Wilson's, for as many independent trials as would give the same error. */
export function clusteredShare(moments: Moments): Estimate | null {
  const estimate = clusteredRatio(moments);
  if (estimate?.standard_error == null) return estimate;
  const { value, standard_error: error } = estimate;
  const trials = error > 1e-9 ? Math.min(moments.x, (value * (1 - value)) / error ** 2) : moments.users;
  return { ...estimate, interval: wilson(value, trials, student(moments.users - 1)) };
}

/** The moments of marks that come in clusters, such as the replies to one question. */
export function momentsOf(clusters: Iterable<readonly number[]>): Moments {
  const moments: Moments = { users: 0, x: 0, y: 0, xx: 0, xy: 0, yy: 0 };
  for (const marks of clusters) {
    const [x, y] = [marks.length, marks.reduce((sum, mark) => sum + mark, 0)];
    moments.users++;
    moments.x += x;
    moments.y += y;
    moments.xx += x * x;
    moments.xy += x * y;
    moments.yy += y * y;
  }
  return moments;
}

/** 95%, for the mean of a few values that cannot be negative. */
export function meanInterval(values: readonly number[]): [low: number, high: number] {
  const [centre, freedom] = [mean(values), values.length - 1];
  const variance = values.reduce((sum, value) => sum + (value - centre) ** 2, 0) / freedom;
  const margin = student(freedom) * Math.sqrt(variance / values.length);
  return [Math.max(0, centre - margin), centre + margin];
}
