import { z } from "zod";
import { u32 } from "../gguf-types.js";
import { type Architecture, type BackbonePlan, type TensorRule, type Transform, weight } from "./architecture.js";
import { withinWindow } from "./attention.js";
import { LLAMA_NAMES, LlamaBlock } from "./llama-block.js";
import type { RopeSupport } from "./rope.js";
import { dimension, readSettings, silu } from "./settings.js";

const configSchema = z.object({
  attention_bias: z.boolean().default(false),
  mlp_bias: z.boolean().default(false),
  hidden_act: silu,
});

const LLAMA_ROPE: RopeSupport = { types: ["llama3", "yarn", "longrope"] };

/** A layer up to its feed-forward part. */
function llamaAttention(block: LlamaBlock, layer: number, bias = false): TensorRule[] {
  const { headWidth } = block;
  // transformers rotates the two halves of a head; libllama rotates neighbouring pairs.
  const interleave: Transform = {
    rowFrom: (row) => row - (row % headWidth) + ((row % headWidth) >> 1) + (row % 2) * (headWidth / 2),
  };
  return block.withNorms(layer, block.attention(layer, { bias, outputBias: bias, query: interleave, key: interleave }));
}

function describe(input: unknown, block: LlamaBlock): BackbonePlan {
  const config = readSettings(configSchema, input);
  return block.backbone({
    rope: LLAMA_ROPE,
    layer: (i) => [...llamaAttention(block, i, config.attention_bias), ...block.feedForward(i, config.mlp_bias)],
  });
}

export const llama: Architecture = {
  name: "llama",
  ...LLAMA_NAMES,
  describe: (input) => describe(input, new LlamaBlock(input)),
};

const MISTRAL_SIZES = { intermediate_size: 14336, num_key_value_heads: 8, max_position_embeddings: 131_072 };

export const mistral: Architecture = {
  ...llama,
  describe(input) {
    const config = readSettings(z.object({ sliding_window: dimension.nullable().default(4096) }), input);
    return withinWindow(describe(input, new LlamaBlock(input, MISTRAL_SIZES)), config.sliding_window);
  },
};

const mixtralSchema = z
  .object({
    num_local_experts: dimension.max(512).default(8),
    num_experts_per_tok: dimension.default(2),
    sliding_window: dimension.nullish(),
    hidden_act: silu,
  })
  .refine(
    (config) => config.num_experts_per_tok <= config.num_local_experts,
    "num_experts_per_tok is above num_local_experts",
  );

function separateExperts({ width, inner }: LlamaBlock, layer: number, experts: number): TensorRule[] {
  const stack = (from: string, to: string, shape: number[]): TensorRule => ({
    from: Array.from({ length: experts }, (_, expert) => `layers.${layer}.mlp.experts.${expert}.${from}.weight`),
    to: `blk.${layer}.ffn_${to}_exps.weight`,
    shape,
    as: [experts, ...shape],
  });
  return [stack("w1", "gate", [inner, width]), stack("w3", "up", [inner, width]), stack("w2", "down", [width, inner])];
}

/** transformers 5 keeps each expert's gate above its up projection, and all experts in one tensor. */
function fusedExperts({ width, inner }: LlamaBlock, layer: number, experts: number): TensorRule[] {
  const half = (to: string, first: number): TensorRule => ({
    from: `layers.${layer}.mlp.experts.gate_up_proj`,
    to: `blk.${layer}.ffn_${to}_exps.weight`,
    shape: [experts, 2 * inner, width],
    as: [experts, inner, width],
    rowFrom: (row) => row + Math.floor(row / inner) * inner + first,
  });
  const down = { from: `layers.${layer}.mlp.experts.down_proj`, shape: [experts, width, inner] };
  return [half("gate", 0), half("up", inner), { ...down, to: `blk.${layer}.ffn_down_exps.weight` }];
}

export const mixtral: Architecture = {
  name: "llama",
  ...LLAMA_NAMES,
  rename: (name) => LLAMA_NAMES.rename(name).replace(".block_sparse_moe.", ".mlp."),
  describe(input, stored) {
    const config = readSettings(mixtralSchema, input);
    const { num_local_experts: experts } = config;
    const block = new LlamaBlock(input, { ...MISTRAL_SIZES, rms_norm_eps: 1e-5 });
    const expertsOf = stored.has("layers.0.mlp.experts.gate_up_proj") ? fusedExperts : separateExperts;
    const backbone = block.backbone({
      rope: { ...LLAMA_ROPE, theta: 1e6 },
      metadata: { expert_count: u32(experts), expert_used_count: u32(config.num_experts_per_tok) },
      layer: (i) => [
        ...llamaAttention(block, i),
        ...weight(`layers.${i}.mlp.gate`, `blk.${i}.ffn_gate_inp`, [experts, block.width]),
        ...expertsOf(block, i, experts),
      ],
    });
    return withinWindow(backbone, config.sliding_window);
  },
};
