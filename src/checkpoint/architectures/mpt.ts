import { z } from "zod";
import { f32, u32 } from "../gguf-types.js";
import type { Architecture } from "./architecture.js";
import { biasedIf, layerNormMetadata, perLayer, weight, withoutTransformer } from "./architecture.js";
import { headWidthOf, requireGroups } from "./attention.js";
import { dimension, epsilon, headCount, layerCount, only, readSettings } from "./settings.js";

const LACKING = "the engine's MPT does not have this";
const attentionSchema = z.object({
  attn_type: z.enum(["multihead_attention", "multiquery_attention", "grouped_query_attention"]).optional(),
  kv_n_heads: headCount.optional(),
  alibi: z.boolean().default(true),
  alibi_bias_max: z.number().positive().default(8),
  clip_qkv: z.number().nonnegative().nullish(),
  softmax_scale: only(null, LACKING),
  qk_ln: only(false, LACKING),
  prefix_lm: only(false, LACKING),
  rope: only(false, LACKING),
  sliding_window_size: only(-1, LACKING),
});
const configSchema = z.object({
  d_model: dimension.default(2048),
  n_heads: headCount.default(16),
  n_layers: layerCount.default(24),
  max_seq_len: dimension.default(2048),
  layer_norm_epsilon: epsilon.default(1e-5),
  tie_word_embeddings: z.boolean().default(true),
  no_bias: z.boolean().default(true),
  attn_config: attentionSchema.prefault({}),
  logit_scale: only(null, LACKING),
  norm_type: z.enum(["low_precision_layernorm", "layernorm"], LACKING).optional(),
});

export const mpt: Architecture = {
  name: "mpt",
  rename: withoutTransformer,
  embedding: "wte.weight",
  describe(input, stored) {
    const config = readSettings(configSchema, input);
    const { d_model: width, n_heads: heads, attn_config: attention } = config;
    const keyHeads = {
      multihead_attention: heads,
      multiquery_attention: 1,
      grouped_query_attention: attention.kv_n_heads ?? heads,
    }[attention.attn_type ?? "multihead_attention"];
    requireGroups(heads, keyHeads);
    const inner = stored.sizeOf("blocks.0.ffn.up_proj.weight");
    const qkvWidth = width + 2 * keyHeads * headWidthOf(width, heads);
    const part = biasedIf(!config.no_bias);
    return {
      contextTokens: config.max_seq_len,
      layers: config.n_layers,
      hiddenSize: width,
      tiedEmbeddings: config.tie_word_embeddings,
      metadata: {
        ...layerNormMetadata(inner, heads, config.layer_norm_epsilon),
        "attention.head_count_kv": u32(keyHeads),
        "attention.max_alibi_bias": f32(attention.alibi ? attention.alibi_bias_max : 0),
        "attention.clamp_kqv": f32(attention.clip_qkv ?? 0),
      },
      tensors: [
        ...(attention.alibi ? [] : weight("wpe", "position_embd", [config.max_seq_len, width])),
        ...perLayer(config.n_layers, (i) => [
          ...part(`blocks.${i}.norm_1`, `blk.${i}.attn_norm`, [width]),
          ...part(`blocks.${i}.attn.Wqkv`, `blk.${i}.attn_qkv`, [qkvWidth, width]),
          ...part(`blocks.${i}.attn.out_proj`, `blk.${i}.attn_output`, [width, width]),
          ...part(`blocks.${i}.norm_2`, `blk.${i}.ffn_norm`, [width]),
          ...part(`blocks.${i}.ffn.up_proj`, `blk.${i}.ffn_up`, [inner, width]),
          ...part(`blocks.${i}.ffn.down_proj`, `blk.${i}.ffn_down`, [width, inner]),
        ]),
        ...part("norm_f", "output_norm", [width]),
      ],
    };
  },
};
