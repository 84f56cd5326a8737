// The same fit and errors as `Ratings`, for thousands of models. Its cost follows how many were in the arena at one time.
import { Matrix } from "ml-matrix";
import { dot, sigmoid } from "../../../statistics/linear.js";
import type { Belief } from "./gaps.js";
import { connectedGroups } from "./groups.js";
import { type Graph, Laplacian, Pattern } from "./laplacian.js";
import { residualOf, squaredErrorOf } from "./logistic.js";
import { DEFAULT_PRIOR, ranked, type Rating, ratingOf } from "./ratings.js";
import { added, headToHead, NO_SCORE, reversed, type Score, type Tally, votesIn } from "./tally.js";

const MAX_STEPS = 50;
/** In logits: a five-hundredth of a point. */
const TOLERANCE = 1e-5;
/** A longer step of Newton's may overshoot. */
const MAX_STEP = 1;
/** For a central difference, whose relative error is about the square of this. */
const [NUDGE, FINE_NUDGE] = [1e-3, 1e-4];

export interface DatedTally extends Tally {
  /** The id of the pair's latest vote. */
  lastVote: number;
}

/** By their latest votes. When a model's turn to be eliminated comes, only those that lived beside it are its neighbours. */
function inOrderOfLeaving(pairs: readonly DatedTally[]): string[] {
  const latest = new Map<string, number>();
  for (const { a, b, lastVote } of pairs) {
    for (const model of [a, b]) latest.set(model, Math.max(latest.get(model) ?? 0, lastVote));
  }
  return [...latest].sort((x, y) => x[1] - y[1]).map(([model]) => model);
}

/** Adds each edge's value to its first node, and takes it from its second. */
function addFlows({ a, b }: Graph, sums: Float64Array, valueOf: (edge: number) => number): Float64Array {
  for (let edge = 0; edge < a.length; edge++) {
    const value = valueOf(edge);
    sums[a[edge] as number] = (sums[a[edge] as number] as number) + value;
    sums[b[edge] as number] = (sums[b[edge] as number] as number) - value;
  }
  return sums;
}

const gapIn = ({ a, b }: Graph, values: Float64Array, edge: number): number =>
  (values[a[edge] as number] as number) - (values[b[edge] as number] as number);

export class SparseRatings {
  readonly groups: string[][];
  private readonly indexes: ReadonlyMap<string, number>;
  private readonly scores = new Map<string, Score>();
  private readonly pattern: Pattern;
  private readonly strengths: Float64Array;
  /** For each pair: what it adds to the curvature, and to the scatter. */
  private readonly weights: Float64Array;
  private readonly squaredErrors: Float64Array;
  private readonly curvature: Laplacian;

  /** Takes one tally for each pair. */
  constructor(readonly pairs: readonly DatedTally[]) {
    const records = headToHead(pairs);
    this.groups = connectedGroups(records);
    for (const [model, scores] of records) this.scores.set(model, [...scores.values()].reduce(added, NO_SCORE));
    this.indexes = new Map(inOrderOfLeaving(pairs).map((model, index) => [model, index]));
    const graph = { nodes: this.indexes.size, a: new Int32Array(pairs.length), b: new Int32Array(pairs.length) };
    const edges = pairs.map((pair, edge): Score => {
      const [a, b] = [this.indexOf(pair.a), this.indexOf(pair.b)];
      [graph.a[edge], graph.b[edge]] = [Math.min(a, b), Math.max(a, b)];
      return a < b ? pair : reversed(pair);
    });
    this.pattern = new Pattern(graph);
    const [strengths, weights] = [new Float64Array(graph.nodes), new Float64Array(edges.length)];
    const chanceOf = (edge: number): number => sigmoid(gapIn(graph, strengths, edge));
    function weighedResidual(edge: number): number {
      const p = chanceOf(edge);
      weights[edge] = votesIn(edges[edge] as Score) * p * (1 - p);
      return residualOf(edges[edge] as Score, p);
    }
    for (let steps = 1; ; steps++) {
      const pull = strengths.map((each) => -DEFAULT_PRIOR * each);
      const gradient = addFlows(graph, pull, weighedResidual);
      this.curvature = new Laplacian(this.pattern, weights, DEFAULT_PRIOR);
      const step = this.curvature.solve(gradient);
      const longest = step.reduce((most, change) => Math.max(most, Math.abs(change)), 0);
      const share = Math.min(1, MAX_STEP / longest);
      step.forEach((change, node) => (strengths[node] = (strengths[node] as number) + share * change));
      if (longest < TOLERANCE || steps === MAX_STEPS) break;
    }
    [this.strengths, this.weights] = [strengths, weights];
    this.squaredErrors = Float64Array.from(edges, (score, edge) => squaredErrorOf(score, chanceOf(edge)));
  }

  has(model: string): boolean {
    return this.indexes.has(model);
  }

  /** For models that have votes. */
  cautiousCovariance(models: readonly string[]): Matrix {
    const indexes = models.map((model) => this.indexOf(model));
    return new Matrix(this.inverseColumns(models).map((column) => indexes.map((index) => column[index] as number)));
  }

  /** For models that have votes. */
  beliefAbout(models: readonly string[]): Belief {
    const [{ graph }, columns] = [this.pattern, this.inverseColumns(models)];
    const products = (weighed: (column: Float64Array) => Float64Array): Matrix =>
      new Matrix(columns.map(weighed).map((row) => columns.map((other) => dot(other, row))));
    return {
      strengths: models.map((model) => this.strengths[this.indexOf(model)] as number),
      pulls: columns.map((column) => DEFAULT_PRIOR * dot(column, this.strengths)),
      cautious: new Matrix(columns.map((column) => models.map((model) => column[this.indexOf(model)] as number))),
      fromPrior: products((column) => column.map((value) => DEFAULT_PRIOR * value)),
      robust: products((column) =>
        addFlows(
          graph,
          new Float64Array(graph.nodes),
          (edge) => (this.squaredErrors[edge] as number) * gapIn(graph, column, edge),
        ),
      ),
    };
  }

  /** By group, best first. */
  table(): Rating[] {
    // With curvature H and scatter S, the sandwich is the derivative of the inverse of H - tS at 0.
    const [cautious, below, above] = [0, -NUDGE, NUDGE].map((nudge) => {
      const weights = this.weights.map((weight, edge) => weight - nudge * (this.squaredErrors[edge] as number));
      return new Laplacian(this.pattern, weights, DEFAULT_PRIOR).inverseDiagonal();
    }) as [Float64Array, Float64Array, Float64Array];
    // The prior's part of the variance is such a derivative too.
    const [firmer, looser] = [FINE_NUDGE, -FINE_NUDGE].map((nudge) =>
      new Laplacian(this.pattern, this.weights, DEFAULT_PRIOR * (1 + nudge)).inverseDiagonal(),
    ) as [Float64Array, Float64Array];
    const pulls = this.curvature.solve(this.strengths.map((strength) => DEFAULT_PRIOR * strength));
    return this.groups.flatMap((models, group) => {
      const rows = models.map((model) => {
        const at = (values: Float64Array): number => values[this.indexOf(model)] as number;
        const fitted = {
          strength: at(this.strengths),
          pull: at(pulls),
          cautious: at(cautious),
          fromPrior: (at(looser) - at(firmer)) / (2 * FINE_NUDGE),
          robust: (at(above) - at(below)) / (2 * NUDGE),
        };
        return ratingOf(model, this.scores.get(model) as Score, fitted, models.length, DEFAULT_PRIOR);
      });
      return ranked(rows, group + 1);
    });
  }

  private inverseColumns(models: readonly string[]): Float64Array[] {
    return models.map((model) => {
      const unit = new Float64Array(this.indexes.size);
      unit[this.indexOf(model)] = 1;
      return this.curvature.solve(unit);
    });
  }

  private indexOf(model: string): number {
    return this.indexes.get(model) as number;
  }
}
