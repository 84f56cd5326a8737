import { z } from "zod";

/** In the order of libllama's enumeration. */
export const ROPE_SCALINGS = ["none", "linear", "yarn"] as const;

/** What overrides the rotary positions that a model's file states. The keys are those of libllama's context. */
export const ropeSchema = z.partialRecord(
  z.enum([
    "rope_scaling_type",
    "rope_freq_base",
    "rope_freq_scale",
    "yarn_ext_factor",
    "yarn_attn_factor",
    "yarn_beta_fast",
    "yarn_beta_slow",
  ]),
  z.number(),
);
export type Rope = z.infer<typeof ropeSchema>;
