// RWKV 6 and 7. Tensors go by the authors' own names, and their shapes give every size.
import { z } from "zod";
import { u32 } from "../gguf-types.js";
import type { Architecture, BackbonePlan, StoredShapes, TensorRule } from "./architecture.js";
import { biased, layerNormMetadata, perLayer, weight } from "./architecture.js";
import { headWidthOf } from "./attention.js";
import { epsilon, layerCount, only, readSettings } from "./settings.js";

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

const RWKV_NAMES: Pick<Architecture, "rename" | "embedding" | "needsHead"> = {
  rename: (stored) => RENAMES.reduce((name, [pattern, replacement]) => name.replace(pattern, replacement), stored),
  embedding: "emb.weight",
  needsHead: true,
};

function rwkvBackbone(
  input: unknown,
  stored: StoredShapes,
  version: {
    headWidth: number;
    metadata: BackbonePlan["metadata"];
    layer: (from: string, to: string, layer: number) => TensorRule[];
  },
): BackbonePlan {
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

const MIXED_6 = ["w", "k", "v", "r", "g"];

/** `rescale_every` is left out: it keeps F16 activations in range, and the engine's are F32. */
export const rwkv6: Architecture = {
  name: "rwkv6",
  ...RWKV_NAMES,
  describe(input, stored) {
    const [width, heads] = [stored.sizeOf("emb.weight", 1), stored.sizeOf("blocks.0.att.time_faaaa")];
    const headWidth = headWidthOf(width, heads);
    const mixRank = stored.sizeOf("blocks.0.att.time_maa_w2", 1);
    const decayRank = stored.sizeOf("blocks.0.att.time_decay_w2");
    return rwkvBackbone(input, stored, {
      headWidth,
      metadata: { time_mix_extra_dim: u32(mixRank), time_decay_extra_dim: u32(decayRank) },
      layer(source, target) {
        const rule = (from: string, to: string, shape: number[], transpose?: boolean): TensorRule => ({
          from: `${source}.${from}`,
          to: `${target}.${to}.weight`,
          shape,
          transpose,
        });
        return [
          rule("att.time_maa_x", "time_mix_lerp_x", [width]),
          {
            from: MIXED_6.map((name) => `${source}.att.time_maa_${name}`),
            to: `${target}.time_mix_lerp_fused.weight`,
            shape: [width],
            as: [MIXED_6.length, 1, 1, width],
          },
          rule("att.time_maa_w1", "time_mix_w1", [width, MIXED_6.length * mixRank], true),
          rule("att.time_maa_w2", "time_mix_w2", [MIXED_6.length, mixRank, width], true),
          rule("att.time_decay", "time_mix_decay", [width]),
          rule("att.time_decay_w1", "time_mix_decay_w1", [width, decayRank], true),
          rule("att.time_decay_w2", "time_mix_decay_w2", [decayRank, width], true),
          rule("att.time_faaaa", "time_mix_first", [heads, headWidth]),
          ...weight(`${source}.att.gate`, `${target}.time_mix_gate`, [width, width]),
          rule("ffn.time_maa_k", "channel_mix_lerp_k", [width]),
          rule("ffn.time_maa_r", "channel_mix_lerp_r", [width]),
          ...weight(`${source}.ffn.receptance`, `${target}.channel_mix_receptance`, [width, width]),
        ];
      },
    });
  },
};

const MIXED_7 = ["r", "w", "k", "v", "a", "g"];

export const rwkv7: Architecture = {
  name: "rwkv7",
  ...RWKV_NAMES,
  // The first layer has no earlier value to mix in.
  ignored: /^blocks\.0\.att\.v([012]|_lora\..*)$/,
  describe(input, stored) {
    const [width, heads] = [stored.sizeOf("emb.weight", 1), stored.sizeOf("blocks.0.att.r_k")];
    const headWidth = headWidthOf(width, heads);
    // flash-linear-attention keeps a low-rank pair as two linear layers; the authors keep their transposes.
    const isLinear = stored.has("blocks.0.att.w_lora.lora.0.weight");
    const namesOf = (source: string, pair: string): string[] =>
      isLinear
        ? ["2.bias", "0.weight", "2.weight"].map((part) => `${source}.att.${pair}_lora.lora.${part}`)
        : [0, 1, 2].map((part) => `${source}.att.${pair}${part}`);
    const rankOf = (pair: string, layer = 0): number =>
      stored.sizeOf(namesOf(`blocks.${layer}`, pair)[1] as string, isLinear ? 0 : 1);
    const ranks = { w: rankOf("w"), a: rankOf("a"), v: rankOf("v", 1), g: rankOf("g") };

    return rwkvBackbone(input, stored, {
      headWidth,
      metadata: {
        "attention.decay_lora_rank": u32(ranks.w),
        "attention.iclr_lora_rank": u32(ranks.a),
        "attention.value_residual_mix_lora_rank": u32(ranks.v),
        "attention.gate_lora_rank": u32(ranks.g),
      },
      layer(source, target, layer) {
        const lowRank = (pair: keyof typeof ranks, as: string = pair): TensorRule[] =>
          [[width], [ranks[pair], width], [width, ranks[pair]]].map((shape, part) => ({
            from: namesOf(source, pair)[part] as string,
            to: `${target}.time_mix_${as}${part}.weight`,
            ...(isLinear || part === 0 ? { shape } : { shape: shape.toReversed(), transpose: true }),
          }));
        const mixes = stored.has(`${source}.att.x_x`)
          ? { from: `${source}.att.x_x`, shape: [MIXED_7.length, width] }
          : { from: MIXED_7.map((name) => `${source}.att.x_${name}`), shape: [width] };
        return [
          { ...mixes, to: `${target}.time_mix_lerp_fused.weight`, as: [MIXED_7.length, 1, 1, width] },
          ...lowRank("w"),
          ...lowRank("a"),
          // The loader wants the first layer's too, in this shape, and never uses them.
          ...(layer === 0 ? lowRank("a", "v") : lowRank("v")),
          ...lowRank("g").slice(1),
          { from: `${source}.att.k_k`, to: `${target}.time_mix_k_k.weight`, shape: [width] },
          { from: `${source}.att.k_a`, to: `${target}.time_mix_k_a.weight`, shape: [width] },
          { from: `${source}.att.r_k`, to: `${target}.time_mix_r_k.weight`, shape: [heads, headWidth], as: [width] },
          { from: `${source}.ffn.x_k`, to: `${target}.channel_mix_lerp_k.weight`, shape: [width] },
        ];
      },
    });
  },
};
