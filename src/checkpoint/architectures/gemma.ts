import { z } from "zod";
import { unsupported } from "../../errors/errors.js";
import { isRecord } from "../../input/text.js";
import { f32, type GgufMetadata, u32 } from "../gguf-types.js";
import type { Architecture, TensorRule, Transform } from "./architecture.js";
import { LLAMA_NAMES, LlamaBlock } from "./llama-block.js";
import { readRope } from "./rope.js";
import { dimension, gelu, only, readSettings } from "./settings.js";

const SIZES = {
  hidden_size: 2304,
  intermediate_size: 9216,
  num_hidden_layers: 26,
  num_attention_heads: 8,
  num_key_value_heads: 4,
  head_dim: 256,
  tie_word_embeddings: true,
};
/** Gemma stores a norm's weight less one. */
const PLUS_ONE: Transform = { add: 1 };
/** Gemma 2's loader always caps, and a cap this high changes nothing. */
const NO_CAP = 1e5;

const cap = z.number().positive().nullable();
const sharedSchema = z.object({
  query_pre_attn_scalar: z.number().positive().default(256),
  sliding_window: dimension.default(4096),
  layer_types: z.array(z.enum(["sliding_attention", "full_attention"])).nullish(),
  hidden_activation: gelu.nullable(),
  attention_bias: only(false, "the engine has no attention bias for Gemma"),
  use_bidirectional_attention: only(false, "paddock runs Gemma only as a language model"),
});
type Shared = z.infer<typeof sharedSchema>;

const gemma2Schema = sharedSchema.extend({
  attn_logit_softcapping: cap.default(50),
  final_logit_softcapping: cap.default(30),
  tie_word_embeddings: only(true, "the engine always uses Gemma 2's embedding as its head"),
});
const gemma3Schema = sharedSchema.extend({
  attn_logit_softcapping: only(null, "the engine does not cap Gemma 3's attention"),
  final_logit_softcapping: cap.default(null),
  sliding_window_pattern: dimension.default(6),
  rope_local_base_freq: z.number().positive().default(10_000),
  rope_parameters: z.unknown().optional(),
});

/** The loader knows only "every nth layer is global". */
function windowMetadata({ layer_types: types, sliding_window }: Shared, usualPeriod: number): GgufMetadata {
  const period = types ? types.indexOf("full_attention") + 1 || types.length + 1 : usualPeriod;
  if (types?.some((type, layer) => (type === "full_attention") !== ((layer + 1) % period === 0))) {
    throw unsupported(
      "layer_types in config.json does not repeat evenly, and the engine needs every nth layer to be the global one. " +
        "Merge whole groups of layers.",
    );
  }
  return { "attention.sliding_window": u32(sliding_window), "attention.sliding_window_pattern": u32(period) };
}

/** The loader ignores query_pre_attn_scalar, and knows the 27B model's by its depth. This scale on Q makes up for that. */
function queryScale(block: LlamaBlock, config: Shared, layersOf27B: number): number {
  const assumed = block.layers === layersOf27B ? Math.floor(block.width / block.heads) : block.headWidth;
  return Math.sqrt(assumed / config.query_pre_attn_scalar);
}

function layerOf(block: LlamaBlock, layer: number, attention: TensorRule[]): TensorRule[] {
  return [
    ...block.norm(layer, "input_layernorm", "attn_norm", PLUS_ONE),
    ...attention,
    ...block.norm(layer, "post_attention_layernorm", "post_attention_norm", PLUS_ONE),
    ...block.norm(layer, "pre_feedforward_layernorm", "ffn_norm", PLUS_ONE),
    ...block.feedForward(layer),
    ...block.norm(layer, "post_feedforward_layernorm", "post_ffw_norm", PLUS_ONE),
  ];
}

export const gemma2: Architecture = {
  name: "gemma2",
  alwaysTied: true,
  ...LLAMA_NAMES,
  describe(input) {
    const config = readSettings(gemma2Schema, input);
    const block = new LlamaBlock(input, { ...SIZES, max_position_embeddings: 8192 });
    const query = { scale: queryScale(block, config, 46) };
    return block.backbone({
      rope: { types: [] },
      finalNorm: PLUS_ONE,
      layer: (i) => layerOf(block, i, block.attention(i, { query })),
      metadata: {
        ...windowMetadata(config, 2),
        attn_logit_softcapping: f32(config.attn_logit_softcapping ?? NO_CAP),
        final_logit_softcapping: f32(config.final_logit_softcapping ?? NO_CAP),
      },
    });
  },
};

/** transformers 5 keeps one set of rope settings for each kind of layer. Only the global layers can be scaled. */
function ropesOf(input: unknown, config: z.infer<typeof gemma3Schema>): { global: unknown; localBase: number } {
  const { full_attention, sliding_attention, ...flat } = isRecord(config.rope_parameters) ? config.rope_parameters : {};
  const local = readRope({ rope_parameters: sliding_attention }, { theta: config.rope_local_base_freq, types: [] });
  if (local.rope_type !== "default" || ((full_attention ?? sliding_attention) && Object.keys(flat).length > 0)) {
    throw unsupported("rope_parameters in config.json may scale only Gemma 3's full_attention layers. Correct it.");
  }
  return { global: { ...(input as object), rope_parameters: full_attention ?? flat }, localBase: local.rope_theta };
}

export const gemma3: Architecture = {
  name: "gemma3",
  ...LLAMA_NAMES,
  describe(input) {
    const config = readSettings(gemma3Schema, input);
    const block = new LlamaBlock(input, { ...SIZES, max_position_embeddings: 131_072 });
    const queryNorm = { ...PLUS_ONE, scale: queryScale(block, config, 62) };
    const { global, localBase } = ropesOf(input, config);
    return block.backbone({
      rope: { theta: 1e6, types: [] },
      ropeConfig: global,
      finalNorm: PLUS_ONE,
      layer: (i) => layerOf(block, i, [...block.attention(i, {}), ...block.headNorms(i, queryNorm, PLUS_ONE)]),
      metadata: {
        ...windowMetadata(config, config.sliding_window_pattern),
        "rope.freq_base_swa": f32(localBase),
        final_logit_softcapping: f32(config.final_logit_softcapping ?? 0),
      },
    });
  },
};
