import { u32 } from "../gguf-types.js";
import type { Architecture, TensorRule } from "./architecture.js";
import { headWidthOf } from "./rules.js";
import { RWKV_NAMES, rwkvBackbone } from "./rwkv-block.js";

const MIXED = ["r", "w", "k", "v", "a", "g"];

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
          ? { from: `${source}.att.x_x`, shape: [MIXED.length, width] }
          : { from: MIXED.map((name) => `${source}.att.x_${name}`), shape: [width] };
        return [
          { ...mixes, to: `${target}.time_mix_lerp_fused.weight`, as: [MIXED.length, 1, 1, width] },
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
