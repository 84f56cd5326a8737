import { z } from "zod";
import type { GgufMetadata } from "../gguf-types.js";

export type Transform =
  | { kind: "transpose" }
  /** Within each head of `headRows` rows, alternate rows of the first half with rows of the second. */
  | { kind: "interleave"; headRows: number };

export interface TensorRule {
  /** The checkpoint's name, without the family's prefix. */
  from: string;
  to: string;
  /** As stored in the checkpoint. */
  shape: number[];
  transform?: Transform;
}

/** What a config says about a model's backbone. The vocabulary head is the same in every family, and is not listed. */
export interface Backbone {
  /** Keys without the architecture's name in front. */
  metadata: GgufMetadata;
  tensors: TensorRule[];
  /** Tensors that are computed from the config, by GGUF name. */
  computed?: Record<string, number[]>;
  contextTokens: number;
  layers: number;
  hiddenSize: number;
  /** Key/value heads times their width. */
  keyWidth: number;
  tiedEmbeddings: boolean;
  notes?: string[];
}

export interface Architecture {
  /** The GGUF name. */
  name: string;
  /** Tensor names come with and without it. */
  prefix: string;
  /** The token embedding, whose rows decide the vocabulary's size. */
  embedding: string;
  describe(config: unknown, vocabularyRows: number): Backbone;
}

/** Well above any real model, and low enough that a bad config cannot exhaust memory. */
export const layerCount = z.int().min(1).max(512);
export const dimension = z
  .int()
  .min(1)
  .max(2 ** 24);

export function perLayer(layers: number, rules: (layer: number) => TensorRule[]): TensorRule[] {
  return Array.from({ length: layers }, (_, layer) => rules(layer)).flat();
}
