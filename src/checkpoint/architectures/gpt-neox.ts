import { z } from "zod";
import { bool } from "../gguf-types.js";
import { type Architecture, biased, layerNormMetadata, perLayer } from "./architecture.js";
import { headWidthOf, regroupedQkv } from "./attention.js";
import { describeRope } from "./rope.js";
import { dimension, epsilon, gelu, headCount, layerCount, only, readSettings } from "./settings.js";

const configSchema = z.object({
  hidden_size: dimension.default(6144),
  intermediate_size: dimension.default(24576),
  num_attention_heads: headCount.default(64),
  num_hidden_layers: layerCount.default(44),
  max_position_embeddings: dimension.default(2048),
  layer_norm_eps: epsilon.default(1e-5),
  rotary_pct: z.number().default(0.25),
  rotary_emb_base: z.number().default(10_000),
  use_parallel_residual: z.boolean().default(true),
  tie_word_embeddings: z.boolean().default(false),
  attention_bias: only(true, "the engine runs GPT-NeoX only with attention biases"),
  hidden_act: gelu,
});

export const gptNeox: Architecture = {
  name: "gptneox",
  rename: (name) => name.replace(/^gpt_neox\./, "").replace(/^embed_out\./, "lm_head."),
  embedding: "embed_in.weight",
  needsHead: true,
  describe(input) {
    const config = readSettings(configSchema, input);
    const { hidden_size: width, intermediate_size: inner, num_attention_heads: heads } = config;
    const headWidth = headWidthOf(width, heads);
    const rope = describeRope(input, headWidth, config.max_position_embeddings, {
      theta: config.rotary_emb_base,
      partial: config.rotary_pct,
      types: ["yarn"],
    });
    const regroup = regroupedQkv(heads, heads, headWidth);
    return {
      ...rope,
      layers: config.num_hidden_layers,
      hiddenSize: width,
      tiedEmbeddings: config.tie_word_embeddings,
      metadata: {
        ...layerNormMetadata(inner, heads, config.layer_norm_eps),
        use_parallel_residual: bool(config.use_parallel_residual),
        ...rope.metadata,
      },
      tensors: [
        ...perLayer(config.num_hidden_layers, (i) => [
          ...biased(`layers.${i}.input_layernorm`, `blk.${i}.attn_norm`, [width]),
          ...biased(`layers.${i}.attention.query_key_value`, `blk.${i}.attn_qkv`, [3 * width, width], regroup),
          ...biased(`layers.${i}.attention.dense`, `blk.${i}.attn_output`, [width, width]),
          ...biased(`layers.${i}.post_attention_layernorm`, `blk.${i}.ffn_norm`, [width]),
          ...biased(`layers.${i}.mlp.dense_h_to_4h`, `blk.${i}.ffn_up`, [inner, width]),
          ...biased(`layers.${i}.mlp.dense_4h_to_h`, `blk.${i}.ffn_down`, [width, inner]),
        ]),
        ...biased("final_layer_norm", "output_norm", [width]),
      ],
    };
  },
};
