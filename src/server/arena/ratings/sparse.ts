// The same Bradley-Terry fit as `Ratings`, for thousands of models: its cost follows the pairs, and it lets other work run.
import { setImmediate } from "node:timers/promises";
import { dot, sigmoid } from "../../../statistics/linear.js";
import { connectedGroups } from "./groups.js";
import { residualOf, squaredErrorOf } from "./logistic.js";
import { DEFAULT_PRIOR, PROVISIONAL_VOTES, ranked, type Rating, ratingOf } from "./ratings.js";
import { added, headToHead, NO_SCORE, type Tally, votesIn } from "./tally.js";

const MAX_STEPS = 50;
const MAX_ITERATIONS = 500;
/** In logits: a five-hundredth of a point. */
const TOLERANCE = 1e-5;
/** A longer step of Newton's may overshoot. */
const MAX_STEP = 1;

/** Pair `n` is between the models `a[n]` and `b[n]`. */
interface Links {
  a: Int32Array;
  b: Int32Array;
  weights: Float64Array;
}

function curvatureTimes({ a, b, weights }: Links, vector: Float64Array): Float64Array {
  const product = vector.map((value) => DEFAULT_PRIOR * value);
  for (let pair = 0; pair < weights.length; pair++) {
    const [first, second] = [a[pair] as number, b[pair] as number];
    const flow = (weights[pair] as number) * ((vector[first] as number) - (vector[second] as number));
    product[first] = (product[first] as number) + flow;
    product[second] = (product[second] as number) - flow;
  }
  return product;
}

/** For each model, the sum over its pairs. `sign` is what the second of a pair gets. */
function sums({ a, b }: Links, start: Float64Array, valueOf: (pair: number) => number, sign = 1): Float64Array {
  for (let pair = 0; pair < a.length; pair++) {
    const [first, second, value] = [a[pair] as number, b[pair] as number, valueOf(pair)];
    start[first] = (start[first] as number) + value;
    start[second] = (start[second] as number) + sign * value;
  }
  return start;
}

const plus = (x: Float64Array, scale: number, y: Float64Array): Float64Array =>
  x.map((value, index) => value + scale * (y[index] as number));

/** Conjugate gradients, scaled by the diagonal. */
async function solve(links: Links, diagonal: Float64Array, gradient: Float64Array): Promise<Float64Array> {
  const scaled = (vector: Float64Array): Float64Array =>
    vector.map((value, index) => value / (diagonal[index] as number));
  let step: Float64Array = gradient.map(() => 0);
  let residual = gradient;
  let direction = scaled(gradient);
  let size = dot(residual, direction);
  for (let [iteration, enough] = [0, 1e-8 * size]; size > enough && iteration < MAX_ITERATIONS; iteration++) {
    const bent = curvatureTimes(links, direction);
    const length = size / dot(direction, bent);
    [step, residual] = [plus(step, length, direction), plus(residual, -length, bent)];
    const [next, before] = [scaled(residual), size];
    size = dot(residual, next);
    direction = plus(next, size / before, direction);
    await setImmediate();
  }
  return step;
}

/** Takes one tally for each pair. An error treats the model's opponents as known, so it is right among neighbours in time. */
export async function rateMany(pairs: readonly Tally[]): Promise<Rating[]> {
  const records = headToHead(pairs);
  await setImmediate();
  const indexes = new Map([...records.keys()].map((model, index) => [model, index]));
  const side = (key: "a" | "b"): Int32Array => Int32Array.from(pairs, (pair) => indexes.get(pair[key]) as number);
  const links: Links = { a: side("a"), b: side("b"), weights: new Float64Array(pairs.length) };
  const filled = (value: number): Float64Array => new Float64Array(indexes.size).fill(value);
  let [strengths, diagonal] = [filled(0), filled(0)];
  const chance = (pair: number): number =>
    sigmoid((strengths[links.a[pair] as number] as number) - (strengths[links.b[pair] as number] as number));
  function weighedResidual(pair: number): number {
    const [tally, p] = [pairs[pair] as Tally, chance(pair)];
    links.weights[pair] = votesIn(tally) * p * (1 - p);
    return residualOf(tally, p);
  }
  for (let [steps, longest] = [0, Infinity]; longest > TOLERANCE && steps < MAX_STEPS; steps++) {
    const pull = strengths.map((each) => -DEFAULT_PRIOR * each);
    const gradient = sums(links, pull, weighedResidual, -1);
    diagonal = sums(links, filled(DEFAULT_PRIOR), (pair) => links.weights[pair] as number);
    const step = await solve(links, diagonal, gradient);
    longest = step.reduce((most, change) => Math.max(most, Math.abs(change)), 0);
    strengths = plus(strengths, Math.min(1, MAX_STEP / longest), step);
  }
  const scatter = sums(links, filled(0), (pair) => squaredErrorOf(pairs[pair] as Tally, chance(pair)));
  await setImmediate();
  return connectedGroups(records).flatMap((models, group) => {
    const rows = models.map((model) => {
      const index = indexes.get(model) as number;
      const score = [...(records.get(model)?.values() ?? [])].reduce(added, NO_SCORE);
      const [curvature, provisional] = [diagonal[index] as number, votesIn(score) < PROVISIONAL_VOTES];
      const variance = Math.max((scatter[index] as number) / curvature ** 2, provisional ? 1 / curvature : 0);
      return ratingOf(model, score, strengths[index] as number, variance);
    });
    return ranked(rows, group + 1);
  });
}
