import { z } from "zod";
import {
  type Architecture,
  type Backbone,
  dimension,
  readSettings,
  silu,
  type StoredShapes,
  type TensorRule,
  type Transform,
} from "./architecture.js";
import { LLAMA_NAMES, LlamaBlock } from "./llama-block.js";
import type { RopeSupport } from "./rope.js";
import { withinWindow } from "./rules.js";

const configSchema = z.object({
  attention_bias: z.boolean().default(false),
  mlp_bias: z.boolean().default(false),
  hidden_act: silu,
});

export const LLAMA_ROPE: RopeSupport = { types: ["llama3", "yarn", "longrope"] };

/** A layer up to its feed-forward part. */
export function llamaAttention(block: LlamaBlock, layer: number, bias = false): TensorRule[] {
  const { headWidth } = block;
  // transformers rotates the two halves of a head; libllama rotates neighbouring pairs.
  const interleave: Transform = {
    rowFrom: (row) => row - (row % headWidth) + ((row % headWidth) >> 1) + (row % 2) * (headWidth / 2),
  };
  return [
    ...block.norm(layer, "input_layernorm", "attn_norm"),
    ...block.attention(layer, { bias, outputBias: bias, query: interleave, key: interleave }),
    ...block.norm(layer, "post_attention_layernorm", "ffn_norm"),
  ];
}

function describe(input: unknown, stored: StoredShapes, block = new LlamaBlock(input)): Backbone {
  const config = readSettings(configSchema, input);
  return block.backbone(stored, {
    rope: LLAMA_ROPE,
    layer: (i) => [...llamaAttention(block, i, config.attention_bias), ...block.feedForward(i, config.mlp_bias)],
  });
}

export const llama: Architecture = { name: "llama", ...LLAMA_NAMES, describe };

export const MISTRAL_SIZES = { intermediate_size: 14336, num_key_value_heads: 8, max_position_embeddings: 131_072 };

export const mistral: Architecture = {
  ...llama,
  describe(input, stored) {
    const config = readSettings(z.object({ sliding_window: dimension.nullable().default(4096) }), input);
    return withinWindow(describe(input, stored, new LlamaBlock(input, MISTRAL_SIZES)), config.sliding_window);
  },
};
