import { z } from "zod";
import { u32 } from "../gguf-types.js";
import type { Architecture, BackbonePlan, StoredShapes, TensorRule } from "./architecture.js";
import { biased, layerNormMetadata, perLayer, weight, withoutTransformer } from "./architecture.js";
import { headWidthOf } from "./attention.js";
import { dimension, epsilon, gelu, headCount, layerCount, only, readSettings } from "./settings.js";

const configSchema = z.object({
  n_embd: dimension.default(768),
  n_head: headCount.default(12),
  n_layer: layerCount.default(12),
  n_positions: dimension.default(1024),
  layer_norm_epsilon: epsilon.default(1e-5),
  tie_word_embeddings: z.boolean().default(true),
  activation_function: gelu,
  scale_attn_weights: only(true, "the engine always scales attention"),
  scale_attn_by_inverse_layer_idx: only(false, "the engine cannot scale attention by layer"),
});

/** GPT-2 stores a weight as [inputs, outputs]. */
function conv1d(from: string, to: string, shape: number[]): TensorRule[] {
  const [matrix, bias] = biased(from, to, shape) as [TensorRule, TensorRule];
  return [{ ...matrix, shape: shape.toReversed(), transpose: true }, bias];
}

function describe(input: unknown, stored: StoredShapes, isStarCoder: boolean): BackbonePlan {
  const config = readSettings(configSchema, input);
  const { n_embd: width, n_layer: layers } = config;
  const headWidth = headWidthOf(width, config.n_head);
  const [linear, keyWidth] = isStarCoder ? [biased, headWidth] : [conv1d, width];
  const inner = stored.sizeOf("h.0.mlp.c_fc.bias");
  return {
    contextTokens: config.n_positions,
    layers,
    hiddenSize: width,
    tiedEmbeddings: config.tie_word_embeddings,
    metadata: {
      ...layerNormMetadata(inner, config.n_head, config.layer_norm_epsilon),
      ...(isStarCoder ? { "attention.head_count_kv": u32(1) } : {}),
    },
    tensors: [
      ...weight("wpe", "position_embd", [config.n_positions, width]),
      ...perLayer(layers, (i) => [
        ...biased(`h.${i}.ln_1`, `blk.${i}.attn_norm`, [width]),
        ...linear(`h.${i}.attn.c_attn`, `blk.${i}.attn_qkv`, [width + 2 * keyWidth, width]),
        ...linear(`h.${i}.attn.c_proj`, `blk.${i}.attn_output`, [width, width]),
        ...biased(`h.${i}.ln_2`, `blk.${i}.ffn_norm`, [width]),
        ...linear(`h.${i}.mlp.c_fc`, `blk.${i}.ffn_up`, [inner, width]),
        ...linear(`h.${i}.mlp.c_proj`, `blk.${i}.ffn_down`, [width, inner]),
      ]),
      ...biased("ln_f", "output_norm", [width]),
    ],
  };
}

export const gpt2: Architecture = {
  name: "gpt2",
  rename: withoutTransformer,
  embedding: "wte.weight",
  describe: (input, stored) => describe(input, stored, false),
};

const starcoderSchema = z.object({ multi_query: only(true, "the engine runs StarCoder only with one key/value head") });

export const starcoder: Architecture = {
  ...gpt2,
  name: "starcoder",
  describe(input, stored) {
    readSettings(starcoderSchema, input);
    return describe(input, stored, true);
  },
};
