import { z } from "zod";
import { validate } from "../../validation.js";
import { f32, u32 } from "../gguf-types.js";
import { type Architecture, dimension, layerCount, perLayer, type TensorRule, type Transform } from "./architecture.js";
import { describeRope } from "./rope.js";

const configSchema = z.object({
  hidden_size: dimension.default(4096),
  intermediate_size: dimension.default(11008),
  num_hidden_layers: layerCount.default(32),
  num_attention_heads: dimension.default(32),
  num_key_value_heads: dimension.nullish(),
  head_dim: dimension.nullish(),
  max_position_embeddings: dimension.default(2048),
  rms_norm_eps: z.number().positive().default(1e-6),
  tie_word_embeddings: z.boolean().default(false),
  attention_bias: z.boolean().default(false),
  mlp_bias: z.boolean().default(false),
  hidden_act: z.enum(["silu", "swish"], "the engine runs Llama only with SiLU").optional(),
});

export const llama: Architecture = {
  name: "llama",
  prefix: "model.",
  embedding: "embed_tokens.weight",
  describe(input, vocabularyRows) {
    const config = validate(configSchema, input, "config.json", "unsupported_model");
    const { hidden_size: width, intermediate_size: inner, num_attention_heads: heads } = config;
    const keyHeads = config.num_key_value_heads ?? heads;
    const headWidth = config.head_dim ?? Math.floor(width / heads);
    const rope = describeRope(input, headWidth);
    // transformers rotates the two halves of a head; libllama rotates neighbouring pairs.
    const interleave: Transform = { kind: "interleave", headRows: headWidth };
    const linear = (from: string, to: string, shape: [number, number], transform?: Transform): TensorRule[] => [
      { from: `${from}.weight`, to: `${to}.weight`, shape, transform },
      ...((from.includes(".mlp.") ? config.mlp_bias : config.attention_bias)
        ? [{ from: `${from}.bias`, to: `${to}.bias`, shape: [shape[0]], transform }]
        : []),
    ];
    return {
      contextTokens: config.max_position_embeddings,
      layers: config.num_hidden_layers,
      hiddenSize: width,
      keyWidth: keyHeads * headWidth,
      tiedEmbeddings: config.tie_word_embeddings,
      computed: rope.computed,
      notes: rope.notes,
      metadata: {
        feed_forward_length: u32(inner),
        "attention.head_count": u32(heads),
        "attention.head_count_kv": u32(keyHeads),
        "attention.key_length": u32(headWidth),
        "attention.value_length": u32(headWidth),
        "attention.layer_norm_rms_epsilon": f32(config.rms_norm_eps),
        ...rope.metadata,
      },
      tensors: [
        { from: "embed_tokens.weight", to: "token_embd.weight", shape: [vocabularyRows, width] },
        ...perLayer(config.num_hidden_layers, (i) => [
          { from: `layers.${i}.input_layernorm.weight`, to: `blk.${i}.attn_norm.weight`, shape: [width] },
          ...linear(`layers.${i}.self_attn.q_proj`, `blk.${i}.attn_q`, [heads * headWidth, width], interleave),
          ...linear(`layers.${i}.self_attn.k_proj`, `blk.${i}.attn_k`, [keyHeads * headWidth, width], interleave),
          ...linear(`layers.${i}.self_attn.v_proj`, `blk.${i}.attn_v`, [keyHeads * headWidth, width]),
          ...linear(`layers.${i}.self_attn.o_proj`, `blk.${i}.attn_output`, [width, heads * headWidth]),
          { from: `layers.${i}.post_attention_layernorm.weight`, to: `blk.${i}.ffn_norm.weight`, shape: [width] },
          ...linear(`layers.${i}.mlp.gate_proj`, `blk.${i}.ffn_gate`, [inner, width]),
          ...linear(`layers.${i}.mlp.up_proj`, `blk.${i}.ffn_up`, [inner, width]),
          ...linear(`layers.${i}.mlp.down_proj`, `blk.${i}.ffn_down`, [width, inner]),
        ]),
        { from: "norm.weight", to: "output_norm.weight", shape: [width] },
      ],
    };
  },
};
