import type { MeasuredQuantization } from "../../checkpoint/quantization.js";
import type { MemoryNeeds, ModelSummary } from "../../checkpoint/summary.js";
import { digestOf } from "../../blobs/digest.js";
import type { BlobFolder } from "../../blobs/folder.js";
import type { Formatter } from "../../prompt/formatter.js";
import type { GoFormatter } from "../../prompt/go/layout.js";
import type { ReplyShape } from "../../prompt/grammar/shape.js";
import type { UrlBackend } from "../../protocol/backends.js";
import type { CleanUp } from "../../reply/clean-up.js";
import type { LlamaSpec, WorkerSpec } from "../runtime/runtime.js";
import type { RecipeParams } from "./default-params.js";
import { backendWorker } from "./outside.js";

/** One of a recipe's models, with what is needed to load it. It outlives the artifact, as a record. */
export interface RecipeModel extends MemoryNeeds {
  /** Empty for a model that is not built here. */
  artifact: string;
  /** Its key is erased at teardown. */
  remote?: UrlBackend;
  source: string;
  commit?: string;
  /** What a LoRA adapter was merged into. */
  base?: { source: string; commit?: string };
  /** "auto" only until the build has chosen, which is before the model serves. */
  quantization: string;
  measured?: MeasuredQuantization;
  architecture: string;
  parameters: number;
  weightBytes: number;
  /** As served, which may be less than the model was trained for. */
  contextTokens: number;
  formatter: Formatter;
}

/** Immutable. Defaults are written out, so that a later release's cannot change it. */
export interface Recipe {
  generator: RecipeModel;
  reward?: RecipeModel;
  params: RecipeParams;
  /** The params that the submitter chose. */
  given: (keyof RecipeParams)[];
  /** Clients cannot change the settings, so they get what the arena rated. */
  isLocked?: boolean;
  local?: LocalSettings;
}

/** What only a config in the models folder can set. */
export interface LocalSettings {
  /** In place of the generator's formatter. */
  formatter?: GoFormatter;
  slots: GoFormatter["slots"];
  systemPrompt: string;
  templateOptions: Record<string, unknown>;
  cleanUp?: CleanUp;
  echoes: boolean;
  /** For a request that has no shape of its own. */
  shape?: ReplyShape;
  /** Offered tools, the model must call one. */
  mustCall: boolean;
  seed?: number;
  ignoreEos?: boolean;
  kind: ModelSummary["kind"];
  /** A language model may be asked for embeddings. */
  embeds: boolean;
  /** For a request that gives none. */
  voice?: string;
  steps?: number;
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

/** Twelve best-of-4 requests at once, at a row of logits each. Fewer where each also has a recurrent state. */
const SEQUENCES = { usual: 64, recurrent: 24 };
/** A conversation parks its prompt's state twice, and each candidate's. */
const CACHED_STATES = 48;

export type Role = "language" | "reward";

export function servedContextTokens(summary: ModelSummary, role: Role, neededTokens: number): number {
  const { contextTokens, shortRopeTokens = 0 } = summary;
  const step = CONTEXT_STEP_TOKENS[role];
  return Math.min(
    contextTokens,
    neededTokens <= shortRopeTokens ? shortRopeTokens : Infinity,
    Math.ceil(neededTokens / step) * step,
  );
}

export function workerNeeds(
  model: MemoryNeeds & Pick<RecipeModel, "contextTokens" | "weightBytes">,
  role: Role,
): Pick<LlamaSpec, "options" | "memoryBytes"> {
  const { contextTokens, kvBytesPerToken, stateBytes = 0, shortRopeTokens = 0 } = model;
  const maxPoolTokens = contextTokens <= shortRopeTokens ? shortRopeTokens : Infinity;
  const poolTokens = Math.min(maxPoolTokens, Math.max(contextTokens, MIN_POOL_TOKENS[role]));
  const sequences = SEQUENCES[stateBytes > 0 ? "recurrent" : "usual"];
  const poolBytes = poolTokens * kvBytesPerToken + sequences * stateBytes;
  const cacheBytes = Math.max(
    poolBytes,
    Math.min(CACHE_BYTES, CACHE_TOKENS * kvBytesPerToken + CACHED_STATES * stateBytes),
  );
  return {
    options: { contextTokens, poolTokens, sequences, poolBytes, cacheBytes },
    memoryBytes: model.weightBytes + poolBytes + cacheBytes + OVERHEAD_BYTES,
  };
}

export type Loadable = MemoryNeeds &
  Pick<RecipeModel, "artifact" | "source" | "quantization" | "contextTokens" | "weightBytes">;

export function workerSpec(model: Loadable, role: Role, blobs: BlobFolder): WorkerSpec {
  const needs = workerNeeds(model, role);
  return {
    key: digestOf([model.artifact, needs.options]),
    label: `${model.source} (${model.quantization})`,
    artifact: model.artifact,
    modelPath: blobs.path(model.artifact),
    ...needs,
  };
}

export interface RecipeWorkers {
  generator: WorkerSpec;
  reward?: WorkerSpec;
}

export function workersOf({ generator, reward }: Recipe, blobs: BlobFolder): RecipeWorkers {
  return {
    generator: generator.remote
      ? backendWorker(generator.source, generator.remote)
      : workerSpec(generator, "language", blobs),
    reward: reward && workerSpec(reward, "reward", blobs),
  };
}

/** The generator's, then the reward model's if there is one. */
export function both<T>({ generator, reward }: { generator: T; reward?: T }): T[] {
  return reward ? [generator, reward] : [generator];
}

export function artifactsOf(recipe: Recipe): string[] {
  return both(recipe).flatMap((model) => model.artifact || []);
}
