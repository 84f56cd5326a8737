import { u32 } from "../gguf-types.js";
import type { Architecture, TensorRule } from "./architecture.js";
import { headWidthOf, weight } from "./rules.js";
import { RWKV_NAMES, rwkvBackbone } from "./rwkv-block.js";

const MIXED = ["w", "k", "v", "r", "g"];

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
            from: MIXED.map((name) => `${source}.att.time_maa_${name}`),
            to: `${target}.time_mix_lerp_fused.weight`,
            shape: [width],
            as: [MIXED.length, 1, 1, width],
          },
          rule("att.time_maa_w1", "time_mix_w1", [width, MIXED.length * mixRank], true),
          rule("att.time_maa_w2", "time_mix_w2", [MIXED.length, mixRank, width], true),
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
