import { z } from "zod";
import { type Architecture, biased, layerNormMetadata, perLayer, withoutTransformer } from "./architecture.js";
import { headWidthOf, regroupedQkv } from "./attention.js";
import { dimension, epsilon, headCount, layerCount, only, readSettings } from "./settings.js";

const configSchema = z.object({
  hidden_size: dimension.default(64),
  n_head: headCount.default(8),
  n_layer: layerCount.default(2),
  // Other spellings of those three.
  n_embed: dimension.optional(),
  num_attention_heads: headCount.optional(),
  num_hidden_layers: layerCount.optional(),
  seq_length: dimension.default(2048),
  layer_norm_epsilon: epsilon.default(1e-5),
  tie_word_embeddings: z.boolean().default(true),
  apply_residual_connection_post_layernorm: only(false, "the engine takes the residual before the norm"),
});

export const bloom: Architecture = {
  name: "bloom",
  rename: withoutTransformer,
  embedding: "word_embeddings.weight",
  describe(input) {
    const config = readSettings(configSchema, input);
    const { n_embed: width = config.hidden_size, num_attention_heads: heads = config.n_head } = config;
    const layers = config.num_hidden_layers ?? config.n_layer;
    const regroup = regroupedQkv(heads, heads, headWidthOf(width, heads));
    return {
      contextTokens: config.seq_length,
      layers,
      hiddenSize: width,
      tiedEmbeddings: config.tie_word_embeddings,
      metadata: layerNormMetadata(4 * width, heads, config.layer_norm_epsilon),
      tensors: [
        ...biased("word_embeddings_layernorm", "token_embd_norm", [width]),
        ...perLayer(layers, (i) => [
          ...biased(`h.${i}.input_layernorm`, `blk.${i}.attn_norm`, [width]),
          ...biased(`h.${i}.self_attention.query_key_value`, `blk.${i}.attn_qkv`, [3 * width, width], regroup),
          ...biased(`h.${i}.self_attention.dense`, `blk.${i}.attn_output`, [width, width]),
          ...biased(`h.${i}.post_attention_layernorm`, `blk.${i}.ffn_norm`, [width]),
          ...biased(`h.${i}.mlp.dense_h_to_4h`, `blk.${i}.ffn_up`, [4 * width, width]),
          ...biased(`h.${i}.mlp.dense_4h_to_h`, `blk.${i}.ffn_down`, [width, 4 * width]),
        ]),
        ...biased("ln_f", "output_norm", [width]),
      ],
    };
  },
};
