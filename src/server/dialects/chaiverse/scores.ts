import { z } from "zod";
import { latencyLevelSchema } from "../../evaluation/evaluator.js";
import type { FindingsByKind } from "../../evaluation/results.js";

/** What has not been scored is absent, but for the safety score, which Chaiverse's clients read as null. */
export const scoreFieldsSchema = z.object({
  safety_score: z.number().nullable(),
  stay_in_character: z.number().optional(),
  user_preference: z.number().optional(),
  entertaining: z.number().optional(),
  latencies: z.array(latencyLevelSchema).optional(),
});
type ScoreFields = z.infer<typeof scoreFieldsSchema>;

/** A judge's score for character takes the place of the probes', since its three are read together. */
export function scoreFields({ character, safety, latency, judge }: FindingsByKind = {}): ScoreFields {
  const scores = { ...character?.scores, ...judge?.scores };
  return {
    safety_score: safety?.scores.safety_score?.value ?? null,
    stay_in_character: scores.stay_in_character?.value,
    user_preference: scores.user_preference?.value,
    entertaining: scores.entertaining?.value,
    latencies: latency?.latencies,
  };
}
