import { dot, sigmoid, softplus } from "../../statistics/linear.js";

const MAX_NEWTON_STEPS = 30;
const MAX_CONJUGATE_STEPS = 50;
const MAX_HALVINGS = 20;
/** In nats an example. A step that gains less changes no score that matters. */
const TOLERANCE = 1e-6;

/** A row's features, negated if its label is false, so that a right answer is a positive margin. */
export type SignedRow = Float32Array;

function addScaled(target: Float64Array, scale: number, source: ArrayLike<number>): void {
  for (let index = 0; index < target.length; index++) (target[index] as number) += scale * (source[index] as number);
}

export function meanLoss(rows: readonly SignedRow[], weights: Float64Array): number {
  return rows.reduce((sum, row) => sum + softplus(-dot(row, weights)), 0) / rows.length;
}

/** Solves `times(x) = target` roughly, by conjugate gradients. */
function solve(times: (vector: Float64Array) => Float64Array, target: Float64Array): Float64Array {
  const [solution, residual] = [new Float64Array(target.length), target.slice()];
  let [direction, error] = [target.slice(), dot(target, target)];
  for (let step = 0, enough = error / 100; step < MAX_CONJUGATE_STEPS && error > enough; step++) {
    const image = times(direction);
    const length = error / dot(direction, image);
    addScaled(solution, length, direction);
    addScaled(residual, -length, image);
    const [before, next] = [error, residual.slice()];
    error = dot(residual, residual);
    addScaled(next, error / before, direction);
    direction = next;
  }
  return solution;
}

/**
 * Minimises the mean logistic loss plus `penalty / 2` times the squared weights. Newton's method without the Hessian,
 * which has millions of entries at a large model's width.
 */
export function fitRidgeLogistic(rows: readonly SignedRow[], penalty: number, start: Float64Array): Float64Array {
  const objective = (weights: Float64Array): number => meanLoss(rows, weights) + (penalty / 2) * dot(weights, weights);
  let [weights, reached] = [start, objective(start)];
  for (let step = 0; step < MAX_NEWTON_STEPS; step++) {
    const descent = weights.map((weight) => -penalty * weight);
    const curvatures = rows.map((row) => {
      const wrong = sigmoid(-dot(row, weights));
      addScaled(descent, wrong / rows.length, row);
      return (wrong * (1 - wrong)) / rows.length;
    });
    const change = solve((vector) => {
      const image = vector.map((value) => penalty * value);
      rows.forEach((row, index) => addScaled(image, (curvatures[index] as number) * dot(row, vector), row));
      return image;
    }, descent);

    const [from, before] = [weights, reached];
    for (let halvings = 0; halvings < MAX_HALVINGS && reached >= before; halvings++) {
      const trial = from.slice();
      addScaled(trial, 2 ** -halvings, change);
      const value = objective(trial);
      if (value < before) [weights, reached] = [trial, value];
    }
    if (before - reached < TOLERANCE) break;
  }
  return weights;
}
