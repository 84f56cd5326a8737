import { z } from "zod";
import { validate } from "../../validation.js";
import { f32, u32 } from "../gguf-types.js";
import { type Architecture, dimension, layerCount, perLayer, type TensorRule } from "./architecture.js";

const configSchema = z.object({
  n_embd: dimension.default(768),
  n_head: dimension.default(12),
  n_layer: layerCount.default(12),
  n_positions: dimension.default(1024),
  n_inner: dimension.nullish(),
  layer_norm_epsilon: z.number().positive().default(1e-5),
  tie_word_embeddings: z.boolean().default(true),
  activation_function: z
    .enum(["gelu_new", "gelu_fast", "gelu_pytorch_tanh", "gelu"], "the engine runs GPT-2 only with GELU")
    .optional(),
  scale_attn_weights: z.literal(true, "the engine always scales attention").optional(),
  scale_attn_by_inverse_layer_idx: z.literal(false, "the engine cannot scale attention by layer").optional(),
});

export const gpt2: Architecture = {
  name: "gpt2",
  prefix: "transformer.",
  embedding: "wte.weight",
  describe(input, vocabularyRows) {
    const config = validate(configSchema, input, "config.json", "unsupported_model");
    const { n_embd: width, n_layer: layers } = config;
    const inner = config.n_inner ?? 4 * width;
    const norm = (from: string, to: string): TensorRule[] => [
      { from: `${from}.weight`, to: `${to}.weight`, shape: [width] },
      { from: `${from}.bias`, to: `${to}.bias`, shape: [width] },
    ];
    // Conv1D stores its weight as [inputs, outputs].
    const conv = (from: string, to: string, inputs: number, outputs: number): TensorRule[] => [
      { from: `${from}.weight`, to: `${to}.weight`, shape: [inputs, outputs], transform: { kind: "transpose" } },
      { from: `${from}.bias`, to: `${to}.bias`, shape: [outputs] },
    ];
    return {
      contextTokens: config.n_positions,
      layers,
      hiddenSize: width,
      keyWidth: width,
      tiedEmbeddings: config.tie_word_embeddings,
      metadata: {
        feed_forward_length: u32(inner),
        "attention.head_count": u32(config.n_head),
        "attention.layer_norm_epsilon": f32(config.layer_norm_epsilon),
      },
      tensors: [
        { from: "wte.weight", to: "token_embd.weight", shape: [vocabularyRows, width] },
        { from: "wpe.weight", to: "position_embd.weight", shape: [config.n_positions, width] },
        ...perLayer(layers, (i) => [
          ...norm(`h.${i}.ln_1`, `blk.${i}.attn_norm`),
          ...conv(`h.${i}.attn.c_attn`, `blk.${i}.attn_qkv`, width, 3 * width),
          ...conv(`h.${i}.attn.c_proj`, `blk.${i}.attn_output`, width, width),
          ...norm(`h.${i}.ln_2`, `blk.${i}.ffn_norm`),
          ...conv(`h.${i}.mlp.c_fc`, `blk.${i}.ffn_up`, width, inner),
          ...conv(`h.${i}.mlp.c_proj`, `blk.${i}.ffn_down`, inner, width),
        ]),
        ...norm("ln_f", "output_norm"),
      ],
    };
  },
};
