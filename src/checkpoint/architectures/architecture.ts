import { z } from "zod";
import { validate } from "../../input/validation.js";
import type { GgufMetadata } from "../gguf-types.js";

/** How a tensor's values change on their way. A row is a run along the last axis, or one value of a vector. */
export interface Transform {
  transpose?: boolean;
  /** The stored row that each row comes from. */
  rowFrom?: (row: number) => number;
  /** Added to each value, before it is scaled. */
  add?: number;
  scale?: number;
}

export interface TensorRule extends Transform {
  /** The checkpoint's name, as the family's `rename` gives it. Several are stacked. */
  from: string | string[];
  to: string;
  /** Of each as stored, leaving out axes of one element. */
  shape: number[];
  /** The shape in the GGUF, when it is not the stored one or its transpose. */
  as?: number[];
}

/** For what a config leaves out, or is known to get wrong. */
export interface StoredShapes {
  has(name: string): boolean;
  sizeOf(name: string, axis?: number): number;
}

/** What a config says about a model's backbone. The vocabulary head is the same in every family, and is not listed. */
export interface Backbone {
  /** Keys without the architecture's name in front. */
  metadata: GgufMetadata;
  tensors: TensorRule[];
  /** Vectors that are computed from the config, by GGUF name. */
  computed?: Record<string, number[]>;
  contextTokens: number;
  layers: number;
  hiddenSize: number;
  tiedEmbeddings?: boolean;
  notes?: string[];
}

export interface Architecture {
  /** The GGUF name. */
  name: string;
  /** Gives each tensor one name, whatever prefix or naming scheme it came with. The vocabulary head's is `lm_head`. */
  rename(stored: string): string;
  /** Tensors that the model does not need, once renamed. */
  ignored?: RegExp;
  /** The token embedding, whose rows decide the vocabulary's size. */
  embedding: string;
  /** The loader does not reuse the embedding as the head, so it gets a copy. */
  needsHead?: boolean;
  /** The loader takes no head but the embedding. */
  alwaysTied?: boolean;
  /** For an encoder: the two linear layers of its classifier, and what is between them. */
  classifier?: { hidden: string; output: string; activation: "tanh" | "relu" };
  describe(config: unknown, stored: StoredShapes): Backbone;
}

/** Well above any real model, and low enough that a bad config cannot exhaust memory. */
export const layerCount = z.int().min(1).max(512);
export const dimension = z
  .int()
  .min(1)
  .max(2 ** 24);
export const headCount = dimension.max(4096);
export const epsilon = z.number().positive();
export const gelu = z
  .enum(["gelu_new", "gelu_fast", "gelu_pytorch_tanh", "gelu"], "the engine runs this family only with GELU")
  .optional();
export const silu = z.enum(["silu", "swish"], "the engine runs this family only with SiLU").optional();

/** A setting that the engine has no form for, unless it has its usual value. */
export function only<T extends z.core.util.Literal>(
  value: T,
  reason: string,
): z.ZodOptional<z.ZodNullable<z.ZodLiteral<T>>> {
  return z.literal(value, reason).nullish();
}

export function readSettings<T>(schema: z.ZodType<T>, config: unknown): T {
  return validate(schema, config, "config.json", "unsupported_model");
}

export const withoutPrefix =
  (prefix: RegExp): Architecture["rename"] =>
  (name) =>
    name.replace(prefix, "");
