import { z } from "zod";
import { type Architecture, weight } from "./architecture.js";
import { withinWindow } from "./attention.js";
import { LLAMA_NAMES, LlamaBlock } from "./llama-block.js";
import { dimension, readSettings, silu } from "./settings.js";

const SIZES = { hidden_size: 3072, intermediate_size: 8192, max_position_embeddings: 4096, rms_norm_eps: 1e-5 };
const configSchema = z.object({ sliding_window: dimension.nullish(), hidden_act: silu });

export const phi3: Architecture = {
  name: "phi3",
  ...LLAMA_NAMES,
  describe(input) {
    const config = readSettings(configSchema, input);
    const block = new LlamaBlock({ original_max_position_embeddings: 4096, ...(input as object) }, SIZES);
    block.requireFullHeads();
    const { width, inner, keyHeads, headWidth } = block;
    const backbone = block.backbone({
      rope: { partial: 1, types: ["longrope"] },
      layer: (i) => [
        ...block.norm(i, "input_layernorm", "attn_norm"),
        ...weight(`layers.${i}.self_attn.qkv_proj`, `blk.${i}.attn_qkv`, [width + 2 * keyHeads * headWidth, width]),
        ...weight(`layers.${i}.self_attn.o_proj`, `blk.${i}.attn_output`, [width, width]),
        ...block.norm(i, "post_attention_layernorm", "ffn_norm"),
        ...weight(`layers.${i}.mlp.gate_up_proj`, `blk.${i}.ffn_up`, [2 * inner, width]),
        ...weight(`layers.${i}.mlp.down_proj`, `blk.${i}.ffn_down`, [width, inner]),
      ],
    });
    return withinWindow(backbone, config.sliding_window);
  },
};
