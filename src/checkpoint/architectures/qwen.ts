import { z } from "zod";
import {
  type Architecture,
  type Backbone,
  dimension,
  only,
  readSettings,
  silu,
  type StoredShapes,
  type TensorRule,
} from "./architecture.js";
import { LLAMA_NAMES, LlamaBlock } from "./llama-block.js";
import { withinWindow } from "./rules.js";

const SIZES = { intermediate_size: 22016, num_key_value_heads: 32, max_position_embeddings: 32_768 };
const configSchema = z.object({
  use_sliding_window: z.boolean().default(false),
  sliding_window: dimension.nullable().default(4096),
  hidden_act: silu,
});

function describe(
  input: unknown,
  stored: StoredShapes,
  block: LlamaBlock,
  attention: (layer: number) => TensorRule[],
): Backbone {
  const config = readSettings(configSchema, input);
  const backbone = block.backbone(stored, {
    rope: { types: ["yarn"] },
    layer: (i) => [
      ...block.norm(i, "input_layernorm", "attn_norm"),
      ...attention(i),
      ...block.norm(i, "post_attention_layernorm", "ffn_norm"),
      ...block.feedForward(i),
    ],
  });
  return withinWindow(backbone, config.use_sliding_window ? config.sliding_window : undefined);
}

export const qwen2: Architecture = {
  name: "qwen2",
  ...LLAMA_NAMES,
  describe(input, stored) {
    const block = new LlamaBlock(input, SIZES);
    block.requireFullHeads();
    return describe(input, stored, block, (i) => block.attention(i, { bias: true }));
  },
};

export const qwen3: Architecture = {
  name: "qwen3",
  ...LLAMA_NAMES,
  describe(input, stored) {
    readSettings(z.object({ attention_bias: only(false, "the engine has no attention bias for Qwen3") }), input);
    const block = new LlamaBlock(input, { ...SIZES, head_dim: 128 });
    return describe(input, stored, block, (i) => [...block.attention(i, {}), ...block.headNorms(i)]);
  },
};
