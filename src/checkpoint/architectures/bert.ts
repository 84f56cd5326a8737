import { z } from "zod";
import { bool } from "../gguf-types.js";
import type { Architecture, BackbonePlan, StoredShapes } from "./architecture.js";
import { biased, layerNormMetadata, perLayer, weight } from "./architecture.js";
import { headWidthOf } from "./attention.js";
import { dimension, epsilon, gelu, headCount, layerCount, only, readSettings } from "./settings.js";

const configSchema = z.object({
  hidden_size: dimension.default(768),
  intermediate_size: dimension.default(3072),
  num_attention_heads: headCount.default(12),
  num_hidden_layers: layerCount.default(12),
  max_position_embeddings: dimension.default(512),
  layer_norm_eps: epsilon.default(1e-12),
  hidden_act: gelu,
  position_embedding_type: only("absolute", "the engine has only absolute positions for BERT"),
  is_decoder: only(false, "the engine runs BERT only as an encoder"),
});

const TOKEN_TYPES = "embeddings.token_type_embeddings";

function describe(input: unknown, stored: StoredShapes, firstPosition = 0): BackbonePlan {
  const config = readSettings(configSchema, input);
  const { hidden_size: width, intermediate_size: inner, max_position_embeddings: positions } = config;
  headWidthOf(width, config.num_attention_heads);
  const contextTokens = readSettings(dimension, positions - firstPosition);
  return {
    contextTokens,
    layers: config.num_hidden_layers,
    hiddenSize: width,
    metadata: {
      ...layerNormMetadata(inner, config.num_attention_heads, config.layer_norm_eps),
      "attention.causal": bool(false),
    },
    tensors: [
      {
        from: "embeddings.position_embeddings.weight",
        to: "position_embd.weight",
        shape: [positions, width],
        as: [contextTokens, width],
        rowFrom: (row) => row + firstPosition,
      },
      ...(stored.has(`${TOKEN_TYPES}.weight`)
        ? weight(TOKEN_TYPES, "token_types", [stored.sizeOf(`${TOKEN_TYPES}.weight`), width])
        : []),
      ...biased("embeddings.LayerNorm", "token_embd_norm", [width]),
      ...perLayer(config.num_hidden_layers, (i) => [
        ...biased(`encoder.layer.${i}.attention.self.query`, `blk.${i}.attn_q`, [width, width]),
        ...biased(`encoder.layer.${i}.attention.self.key`, `blk.${i}.attn_k`, [width, width]),
        ...biased(`encoder.layer.${i}.attention.self.value`, `blk.${i}.attn_v`, [width, width]),
        ...biased(`encoder.layer.${i}.attention.output.dense`, `blk.${i}.attn_output`, [width, width]),
        ...biased(`encoder.layer.${i}.attention.output.LayerNorm`, `blk.${i}.attn_output_norm`, [width]),
        ...biased(`encoder.layer.${i}.intermediate.dense`, `blk.${i}.ffn_up`, [inner, width]),
        ...biased(`encoder.layer.${i}.output.dense`, `blk.${i}.ffn_down`, [width, inner]),
        ...biased(`encoder.layer.${i}.output.LayerNorm`, `blk.${i}.layer_output_norm`, [width]),
      ]),
    ],
  };
}

export const bert: Architecture = {
  name: "bert",
  rename: (name) =>
    name
      .replace(/^(bert|roberta|distilbert)\./, "")
      .replace(/\.gamma$/, ".weight")
      .replace(/\.beta$/, ".bias"),
  embedding: "embeddings.word_embeddings.weight",
  // The heads that pretraining used, and a pooler that no classifier takes.
  ignored: /^(cls|lm_head|pooler|vocab_(transform|layer_norm|projector))\.|\.token_type_ids$/,
  classifier: { hidden: "pooler.dense", output: "classifier", activation: "tanh" },
  describe,
};

export const roberta: Architecture = {
  ...bert,
  classifier: { hidden: "classifier.dense", output: "classifier.out_proj", activation: "tanh" },
  describe(input, stored) {
    // Positions are counted from just after the padding token's id.
    const { pad_token_id } = readSettings(z.object({ pad_token_id: z.int().nonnegative().default(1) }), input);
    return describe(input, stored, pad_token_id + 1);
  },
};

const distilbertSchema = z.object({
  dim: dimension.default(768),
  hidden_dim: dimension.default(3072),
  n_heads: headCount.default(12),
  n_layers: layerCount.default(6),
  max_position_embeddings: dimension.default(512),
  activation: gelu,
});

const BERT_MODULES: ReadonlyMap<string, string> = new Map([
  ["attention.q_lin", "attention.self.query"],
  ["attention.k_lin", "attention.self.key"],
  ["attention.v_lin", "attention.self.value"],
  ["attention.out_lin", "attention.output.dense"],
  ["sa_layer_norm", "attention.output.LayerNorm"],
  ["ffn.lin1", "intermediate.dense"],
  ["ffn.lin2", "output.dense"],
  ["output_layer_norm", "output.LayerNorm"],
]);

/** BERT under other names, with no token types. */
export const distilbert: Architecture = {
  ...bert,
  rename: (name) =>
    bert
      .rename(name)
      .replace(
        /^transformer\.layer\.(\d+)\.(.+)(?=\.\w+$)/,
        (_, layer: string, module: string) => `encoder.layer.${layer}.${BERT_MODULES.get(module) ?? module}`,
      ),
  classifier: { hidden: "pre_classifier", output: "classifier", activation: "relu" },
  describe(input, stored) {
    const config = readSettings(distilbertSchema, input);
    const asBert = {
      hidden_size: config.dim,
      intermediate_size: config.hidden_dim,
      num_attention_heads: config.n_heads,
      num_hidden_layers: config.n_layers,
      max_position_embeddings: config.max_position_embeddings,
    };
    return bert.describe(asBert, stored);
  },
};
