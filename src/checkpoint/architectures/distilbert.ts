import { z } from "zod";
import { type Architecture, dimension, gelu, headCount, layerCount, readSettings } from "./architecture.js";
import { bert } from "./bert.js";

const configSchema = z.object({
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
    const config = readSettings(configSchema, input);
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
