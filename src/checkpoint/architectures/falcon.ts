import { z } from "zod";
import { u32 } from "../gguf-types.js";
import { type Architecture, biased, layerNormMetadata, perLayer, weight, withoutTransformer } from "./architecture.js";
import { headWidthOf, regroupedQkv, requireGroups } from "./attention.js";
import { describeRope } from "./rope.js";
import { dimension, epsilon, gelu, headCount, layerCount, only, readSettings } from "./settings.js";

const FALCON_RW = "the engine cannot run Falcon-RW's blocks";
const configSchema = z.object({
  hidden_size: dimension.default(4544),
  num_attention_heads: headCount.default(71),
  num_hidden_layers: layerCount.default(32),
  num_kv_heads: headCount.nullish(),
  // The first uploads spell these three so.
  n_head: headCount.optional(),
  n_layer: layerCount.optional(),
  n_head_kv: headCount.optional(),
  multi_query: z.boolean().default(true),
  new_decoder_architecture: z.boolean().default(false),
  max_position_embeddings: dimension.default(2048),
  layer_norm_epsilon: epsilon.default(1e-5),
  tie_word_embeddings: z.boolean().default(true),
  alibi: only(false, FALCON_RW),
  bias: only(false, FALCON_RW),
  parallel_attn: only(true, FALCON_RW),
  activation: gelu,
});

export const falcon: Architecture = {
  name: "falcon",
  rename: withoutTransformer,
  embedding: "word_embeddings.weight",
  describe(input, stored) {
    const config = readSettings(configSchema, input);
    const { hidden_size: width, n_head: heads = config.num_attention_heads } = config;
    const layers = config.n_layer ?? config.num_hidden_layers;
    const hasOneKeyHead = config.multi_query && !config.new_decoder_architecture;
    const keyHeads = config.n_head_kv ?? (hasOneKeyHead ? 1 : (config.num_kv_heads ?? heads));
    requireGroups(heads, keyHeads);
    const headWidth = headWidthOf(width, heads);
    const inner = stored.sizeOf("h.0.mlp.dense_h_to_4h.weight");
    const rope = describeRope(input, headWidth, config.max_position_embeddings, { types: ["yarn"] });
    const qkvShape = [width + 2 * keyHeads * headWidth, width];
    const regroup = regroupedQkv(heads, keyHeads, headWidth);
    const norms = stored.has("h.0.ln_mlp.weight")
      ? { ln_mlp: "attn_norm", ln_attn: "attn_norm_2" }
      : { input_layernorm: "attn_norm" };
    return {
      ...rope,
      layers,
      hiddenSize: width,
      tiedEmbeddings: config.tie_word_embeddings,
      metadata: {
        ...layerNormMetadata(inner, heads, config.layer_norm_epsilon),
        "attention.head_count_kv": u32(keyHeads),
        ...rope.metadata,
      },
      tensors: [
        ...perLayer(layers, (i) => [
          ...Object.entries(norms).flatMap(([from, to]) => biased(`h.${i}.${from}`, `blk.${i}.${to}`, [width])),
          ...weight(`h.${i}.self_attention.query_key_value`, `blk.${i}.attn_qkv`, qkvShape, regroup),
          ...weight(`h.${i}.self_attention.dense`, `blk.${i}.attn_output`, [width, width]),
          ...weight(`h.${i}.mlp.dense_h_to_4h`, `blk.${i}.ffn_up`, [inner, width]),
          ...weight(`h.${i}.mlp.dense_4h_to_h`, `blk.${i}.ffn_down`, [width, inner]),
        ]),
        ...biased("ln_f", "output_norm", [width]),
      ],
    };
  },
};
