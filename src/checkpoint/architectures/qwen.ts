import { z } from "zod";
import type { Architecture, BackbonePlan, TensorRule } from "./architecture.js";
import { withinWindow } from "./attention.js";
import { LLAMA_NAMES, LlamaBlock } from "./llama-block.js";
import { dimension, only, readSettings, silu } from "./settings.js";

const SIZES = { intermediate_size: 22016, num_key_value_heads: 32, max_position_embeddings: 32_768 };
const configSchema = z.object({
  use_sliding_window: z.boolean().default(false),
  sliding_window: dimension.nullable().default(4096),
  hidden_act: silu,
});

function describe(input: unknown, block: LlamaBlock, attention: (layer: number) => TensorRule[]): BackbonePlan {
  const config = readSettings(configSchema, input);
  const backbone = block.backbone({
    rope: { types: ["yarn"] },
    layer: (i) => [...block.withNorms(i, attention(i)), ...block.feedForward(i)],
  });
  return withinWindow(backbone, config.use_sliding_window ? config.sliding_window : undefined);
}

export const qwen2: Architecture = {
  name: "qwen2",
  ...LLAMA_NAMES,
  describe(input) {
    const block = new LlamaBlock(input, SIZES);
    block.requireFullHeads();
    return describe(input, block, (i) => block.attention(i, { bias: true }));
  },
};

export const qwen3: Architecture = {
  name: "qwen3",
  ...LLAMA_NAMES,
  describe(input) {
    readSettings(z.object({ attention_bias: only(false, "the engine has no attention bias for Qwen3") }), input);
    const block = new LlamaBlock(input, { ...SIZES, head_dim: 128 });
    return describe(input, block, (i) => [...block.attention(i, {}), ...block.headNorms(i)]);
  },
};
