import { z } from "zod";
import { unsupported } from "../../hub/refusals.js";
import { defined, validate } from "../../input/validation.js";
import { dimension, readSettings } from "./architecture.js";

const positive = z.number().positive();
const settings = z.record(z.string(), z.unknown()).nullish();
const placesSchema = z.object({
  rope_theta: z.unknown().optional(),
  partial_rotary_factor: z.unknown().optional(),
  original_max_position_embeddings: z.unknown().optional(),
  rope_scaling: settings,
  rope_parameters: settings,
});

const common = {
  rope_theta: positive,
  partial_rotary_factor: positive.max(1),
  original_max_position_embeddings: dimension.optional(),
};
// Strict, because a key that is not understood here would be silently lost.
const ropeSchema = z.discriminatedUnion(
  "rope_type",
  [
    z.strictObject({ ...common, rope_type: z.literal("default"), factor: z.literal(1).optional() }),
    z.strictObject({ ...common, rope_type: z.enum(["linear", "dynamic"]), factor: positive }),
    z.strictObject({
      ...common,
      rope_type: z.literal("llama3"),
      factor: positive,
      low_freq_factor: positive,
      high_freq_factor: positive,
      original_max_position_embeddings: dimension,
    }),
    z.strictObject({
      ...common,
      rope_type: z.literal("yarn"),
      factor: z.number().min(1).optional(),
      attention_factor: positive.optional(),
      mscale: z.number().nonnegative().optional(),
      mscale_all_dim: z.number().nonnegative().optional(),
      beta_fast: positive.default(32),
      beta_slow: positive.default(1),
      truncate: z.boolean().default(true),
      finetuned: z.boolean().optional(),
    }),
    z.strictObject({
      ...common,
      rope_type: z.literal("longrope"),
      factor: positive.optional(),
      attention_factor: positive.optional(),
      short_factor: z.array(positive),
      long_factor: z.array(positive),
      original_max_position_embeddings: dimension,
    }),
  ],
  "paddock converts the rope types default, linear, dynamic, llama3, yarn and longrope",
);
export type Rope = z.infer<typeof ropeSchema>;

/** What a family's loader can do, and what transformers assumes for it. */
export interface RopeSupport {
  theta?: number;
  /** The share of a head that is rotated. Without it, the loader rotates whole heads only. */
  partial?: number;
  /** The types beyond default, linear and dynamic. */
  types: Rope["rope_type"][];
}

/** Reads the layouts of transformers 4 and 5. */
export function readRope(config: unknown, support: RopeSupport): Rope {
  const { rope_scaling, rope_parameters, ...topLevel } = readSettings(placesSchema, config);
  const { type, ...nested } = (Object.keys(rope_scaling ?? {}).length > 0 ? rope_scaling : rope_parameters) ?? {};
  const merged = {
    rope_type: type ?? "default",
    rope_theta: rope_parameters?.rope_theta ?? support.theta ?? 10_000,
    partial_rotary_factor: support.partial ?? 1,
    ...defined(topLevel),
    ...defined(nested),
  };
  // Phi-3 has called it "su" and "yarn".
  if ("long_factor" in nested && (merged.rope_type === "su" || merged.rope_type === "yarn")) {
    merged.rope_type = "longrope";
  }
  const rope = validate(ropeSchema, merged, "rope settings in config.json", "unsupported_model");
  if (!["default", "linear", "dynamic", ...support.types].includes(rope.rope_type)) {
    throw unsupported(`The engine has no ${rope.rope_type} rope scaling for this family. Remove it from config.json.`);
  }
  if (rope.partial_rotary_factor !== 1 && support.partial === undefined) {
    throw unsupported(
      "config.json has a partial_rotary_factor, and the engine rotates this family's heads whole. Choose another model.",
    );
  }
  return rope;
}
