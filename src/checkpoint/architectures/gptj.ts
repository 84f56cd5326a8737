import { z } from "zod";
import { f32, u32 } from "../gguf-types.js";
import type { Architecture, Transform } from "./architecture.js";
import { biased, layerNormMetadata, perLayer, weight, withoutTransformer } from "./architecture.js";
import { headWidthOf } from "./attention.js";
import { dimension, epsilon, gelu, headCount, layerCount, readSettings } from "./settings.js";

const configSchema = z
  .object({
    n_embd: dimension.default(4096),
    n_head: headCount.default(16),
    n_layer: layerCount.default(28),
    n_positions: dimension.default(2048),
    rotary_dim: dimension.multipleOf(2).default(64),
    layer_norm_epsilon: epsilon.default(1e-5),
    tie_word_embeddings: z.boolean().default(false),
    activation_function: gelu,
  })
  .refine((config) => config.rotary_dim <= config.n_embd / config.n_head, "rotary_dim is wider than a head");

const zeros = (length: number): number[] => new Array<number>(length).fill(0);

/** libllama has no GPT-J loader, and Phi-2 has the same block. */
export const gptj: Architecture = {
  name: "phi2",
  rename: withoutTransformer,
  embedding: "wte.weight",
  needsHead: true,
  describe(input, stored) {
    const config = readSettings(configSchema, input);
    const { n_embd: width, n_layer: layers, rotary_dim: rotated } = config;
    const [rows, inner] = [stored.sizeOf("wte.weight"), stored.sizeOf("h.0.mlp.fc_in.bias")];
    const headWidth = headWidthOf(width, config.n_head);
    // GPT-J rotates neighbouring pairs; Phi-2 rotates the two halves.
    const split: Transform = {
      rowFrom(row) {
        const inHead = row % headWidth;
        return inHead >= rotated ? row : row - inHead + ((2 * inHead) % rotated) + Number(inHead >= rotated / 2);
      },
    };
    // A classifier has no head, and so no bias for one.
    const hasHeadBias = stored.has("lm_head.bias") || stored.has("lm_head.weight");
    const outputBias = zeros(width);
    return {
      contextTokens: config.n_positions,
      layers,
      hiddenSize: width,
      tiedEmbeddings: config.tie_word_embeddings,
      metadata: {
        ...layerNormMetadata(inner, config.n_head, config.layer_norm_epsilon),
        "rope.dimension_count": u32(rotated),
        "rope.freq_base": f32(10_000),
      },
      computed: {
        ...Object.fromEntries(Array.from({ length: layers }, (_, i) => [`blk.${i}.attn_output.bias`, outputBias])),
        ...(hasHeadBias ? {} : { "output.bias": zeros(rows) }),
      },
      tensors: [
        ...perLayer(layers, (i) => [
          ...biased(`h.${i}.ln_1`, `blk.${i}.attn_norm`, [width]),
          ...weight(`h.${i}.attn.q_proj`, `blk.${i}.attn_q`, [width, width], split),
          ...weight(`h.${i}.attn.k_proj`, `blk.${i}.attn_k`, [width, width], split),
          ...weight(`h.${i}.attn.v_proj`, `blk.${i}.attn_v`, [width, width]),
          ...weight(`h.${i}.attn.out_proj`, `blk.${i}.attn_output`, [width, width]),
          ...biased(`h.${i}.mlp.fc_in`, `blk.${i}.ffn_up`, [inner, width]),
          ...biased(`h.${i}.mlp.fc_out`, `blk.${i}.ffn_down`, [width, inner]),
        ]),
        ...biased("ln_f", "output_norm", [width]),
        ...(hasHeadBias ? [{ from: "lm_head.bias", to: "output.bias", shape: [rows] }] : []),
      ],
    };
  },
};
