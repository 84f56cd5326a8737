import type { ModelSummary } from "../../common/checkpoint/plan.js";
import type { MeasuredQuantization, QuantizationChoice } from "../../common/checkpoint/quantization.js";
import { digestOf } from "../../common/digest.js";
import type { BlobFolder } from "../../common/blobs/folder.js";
import type { Formatter } from "../../common/prompt/formatter.js";
import type { WorkerSpec } from "../runtimes/runtime.js";
import type { GenerationParams } from "./generation-params.js";

/** One of a recipe's models, with what is needed to load it. It outlives the artifact, as a record. */
export interface RecipeModel {
  artifact: string;
  source: string;
  commit?: string;
  /** "auto" only until the build has chosen, which is before the model serves. */
  quantization: QuantizationChoice;
  measured?: MeasuredQuantization;
  architecture: string;
  parameters: number;
  weightBytes: number;
  kvBytesPerToken: number;
  /** As served, which may be less than the model was trained for. */
  contextTokens: number;
  formatter: Formatter;
}

/** Immutable. Defaults are written out, so that a later release's cannot change it. */
export interface Recipe {
  generator: RecipeModel;
  reward?: RecipeModel;
  params: GenerationParams;
  /** The params that the submitter chose. */
  given: (keyof GenerationParams)[];
}

/** Contexts come in multiples of these, so that most recipes of an artifact share one worker. */
const CONTEXT_STEP_TOKENS = { language: 8192, reward: 2048 };
/** Lets several requests run at once on a model whose context is short. */
const MIN_POOL_TOKENS = { language: 4096, reward: 2048 };
/** The least cache: about thirty conversations of the default length, unless that takes more than both the pool and this. */
const CACHE_TOKENS = 16_384;
const CACHE_BYTES = 512e6;
/** Node, the vocabulary, logits and compute buffers. */
const OVERHEAD_BYTES = 250e6;

export function servedContextTokens(summary: ModelSummary, neededTokens: number): number {
  const step = CONTEXT_STEP_TOKENS[summary.kind];
  return Math.min(summary.contextTokens, Math.ceil(neededTokens / step) * step);
}

function workerSpec(model: RecipeModel, kind: ModelSummary["kind"], blobs: BlobFolder): WorkerSpec {
  const { contextTokens, kvBytesPerToken } = model;
  const poolTokens = Math.max(contextTokens, MIN_POOL_TOKENS[kind]);
  const poolBytes = poolTokens * kvBytesPerToken;
  const cacheBytes = Math.max(poolBytes, Math.min(CACHE_BYTES, CACHE_TOKENS * kvBytesPerToken));
  const options = { contextTokens, poolTokens, poolBytes, cacheBytes };
  return {
    key: digestOf([model.artifact, options]),
    label: `${model.source} (${model.quantization})`,
    modelPath: blobs.path(model.artifact),
    options,
    memoryBytes: model.weightBytes + poolBytes + cacheBytes + OVERHEAD_BYTES,
  };
}

export interface RecipeWorkers {
  generator: WorkerSpec;
  reward?: WorkerSpec;
}

export function workersOf({ generator, reward }: Recipe, blobs: BlobFolder): RecipeWorkers {
  return { generator: workerSpec(generator, "language", blobs), reward: reward && workerSpec(reward, "reward", blobs) };
}

/** The generator's, then the reward model's if there is one. */
export function both<T>({ generator, reward }: { generator: T; reward?: T }): T[] {
  return reward ? [generator, reward] : [generator];
}

export function artifactsOf(recipe: Recipe): string[] {
  return both(recipe).map((model) => model.artifact);
}
