import { z } from "zod";
import { defined, validate } from "../../validation.js";
import { f32, text, u32 } from "../gguf-types.js";
import { type Backbone, dimension } from "./architecture.js";

const positive = z.number().positive();
const settings = z.record(z.string(), z.unknown()).nullish();
const placesSchema = z.object({
  rope_theta: z.unknown().optional(),
  partial_rotary_factor: z.unknown().optional(),
  rope_scaling: settings,
  rope_parameters: settings,
});

const common = {
  rope_theta: positive.default(10_000),
  partial_rotary_factor: z.literal(1, "the engine rotates whole heads").optional(),
};
// Strict, because a key that is not understood here would be silently lost.
const ropeSchema = z.discriminatedUnion(
  "rope_type",
  [
    z.strictObject({ ...common, rope_type: z.literal("default") }),
    z.strictObject({ ...common, rope_type: z.enum(["linear", "dynamic"]), factor: positive }),
    z.strictObject({
      ...common,
      rope_type: z.literal("llama3"),
      factor: positive,
      low_freq_factor: positive,
      high_freq_factor: positive,
      original_max_position_embeddings: dimension,
    }),
  ],
  "paddock converts the rope types default, linear, dynamic and llama3",
);
type Rope = z.infer<typeof ropeSchema>;

/** Reads the layouts of transformers 4 and 5. */
function readRope(config: unknown): Rope {
  const { rope_scaling, rope_parameters, ...topLevel } = validate(
    placesSchema,
    config,
    "config.json",
    "unsupported_model",
  );
  const { type, ...nested } = (Object.keys(rope_scaling ?? {}).length > 0 ? rope_scaling : rope_parameters) ?? {};
  const merged = { rope_type: type ?? "default", ...defined(topLevel), ...defined(nested) };
  return validate(ropeSchema, merged, "rope settings in config.json", "unsupported_model");
}

/** Llama 3 slows long wavelengths by `factor`, keeps short ones, and blends between. */
function llama3Divisors(rope: Rope & { rope_type: "llama3" }, headWidth: number): number[] {
  const { factor, low_freq_factor: low, high_freq_factor: high, original_max_position_embeddings: original } = rope;
  return Array.from({ length: headWidth / 2 }, (_, pair) => {
    const wavelength = 2 * Math.PI * rope.rope_theta ** ((2 * pair) / headWidth);
    if (wavelength < original / high) return 1;
    if (wavelength > original / low) return factor;
    const blend = (original / wavelength - low) / (high - low);
    return 1 / ((1 - blend) / factor + blend);
  });
}

export function describeRope(config: unknown, headWidth: number): Pick<Backbone, "metadata" | "computed" | "notes"> {
  const rope = readRope(config);
  const metadata = { "rope.dimension_count": u32(headWidth), "rope.freq_base": f32(rope.rope_theta) };
  switch (rope.rope_type) {
    case "default":
      return { metadata };
    case "dynamic":
      return {
        metadata,
        notes: ["Dynamic rope scaling is not applied, so the context ends at max_position_embeddings."],
      };
    case "linear":
      return {
        metadata: { ...metadata, "rope.scaling.type": text("linear"), "rope.scaling.factor": f32(rope.factor) },
      };
    case "llama3":
      return { metadata, computed: { "rope_freqs.weight": llama3Divisors(rope, headWidth) } };
  }
}
