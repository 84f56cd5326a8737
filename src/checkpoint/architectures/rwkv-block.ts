// What RWKV 6 and 7 share. Tensors go by the authors' own names, and their shapes give every size.
import { z } from "zod";
import { u32 } from "../gguf-types.js";
import {
  type Architecture,
  type Backbone,
  epsilon,
  layerCount,
  only,
  readSettings,
  type StoredShapes,
  type TensorRule,
} from "./architecture.js";
import { biased, layerNormMetadata, perLayer, weight } from "./rules.js";

/** A recurrent model has no limit of its own. */
const CONTEXT_TOKENS = 2 ** 20;

const configSchema = z.object({
  num_hidden_layers: layerCount,
  layer_norm_epsilon: epsilon.default(1e-5),
  norm_eps: epsilon.optional(),
  tie_word_embeddings: z.boolean().default(false),
  hidden_act: only("sqrelu", "the engine runs RWKV only with squared ReLU"),
  head_size_divisor: only(8, "the engine fixes the group norm's epsilon"),
  attn: only(null, "the engine cannot mix attention layers into RWKV"),
});

/** From the ports to transformers and to flash-linear-attention. */
const RENAMES: [RegExp, string][] = [
  [/^(rwkv7?|model)\./, ""],
  [/^layers\./, "blocks."],
  [/^embeddings\./, "emb."],
  [/^head\./, "lm_head."],
  [/^norm\./, "ln_out."],
  [/^(blocks\.0\.)?pre_(ln|norm)\./, "blocks.0.ln0."],
  [/\.attn_norm\./, ".ln1."],
  [/\.ffn_norm\./, ".ln2."],
  [/\.(attention|attn)\./, ".att."],
  [/\.feed_forward\./, ".ffn."],
  [/\.g_norm\./, ".ln_x."],
  [/\.r_proj\./, ".receptance."],
  [/\.k_proj\./, ".key."],
  [/\.v_proj\./, ".value."],
  [/\.o_proj\./, ".output."],
];

export const RWKV_NAMES: Pick<Architecture, "rename" | "embedding" | "needsHead"> = {
  rename: (stored) => RENAMES.reduce((name, [pattern, replacement]) => name.replace(pattern, replacement), stored),
  embedding: "emb.weight",
  needsHead: true,
};

export function rwkvBackbone(
  input: unknown,
  stored: StoredShapes,
  version: {
    headWidth: number;
    metadata: Backbone["metadata"];
    layer: (from: string, to: string, layer: number) => TensorRule[];
  },
): Backbone {
  const config = readSettings(configSchema, input);
  const [width, inner] = [stored.sizeOf("emb.weight", 1), stored.sizeOf("blocks.0.ffn.key.weight")];
  return {
    contextTokens: CONTEXT_TOKENS,
    layers: config.num_hidden_layers,
    hiddenSize: width,
    tiedEmbeddings: config.tie_word_embeddings,
    metadata: {
      ...layerNormMetadata(inner, 0, config.norm_eps ?? config.layer_norm_epsilon),
      "wkv.head_size": u32(version.headWidth),
      ...version.metadata,
    },
    tensors: [
      ...weight("emb", "token_embd", [stored.sizeOf("emb.weight"), width]),
      ...biased("blocks.0.ln0", "token_embd_norm", [width]),
      ...perLayer(config.num_hidden_layers, (i) => [
        ...biased(`blocks.${i}.ln1`, `blk.${i}.attn_norm`, [width]),
        ...biased(`blocks.${i}.ln2`, `blk.${i}.attn_norm_2`, [width]),
        ...["receptance", "key", "value", "output"].flatMap((name) =>
          weight(`blocks.${i}.att.${name}`, `blk.${i}.time_mix_${name}`, [width, width]),
        ),
        ...biased(`blocks.${i}.att.ln_x`, `blk.${i}.time_mix_ln`, [width]),
        ...weight(`blocks.${i}.ffn.key`, `blk.${i}.channel_mix_key`, [inner, width]),
        ...weight(`blocks.${i}.ffn.value`, `blk.${i}.channel_mix_value`, [width, inner]),
        ...version.layer(`blocks.${i}`, `blk.${i}`, i),
      ]),
      ...biased("ln_out", "output_norm", [width]),
    ],
  };
}
