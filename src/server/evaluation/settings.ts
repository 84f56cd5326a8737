import { z } from "zod";
import { numberIn } from "../../input/validation.js";
import { sourceName } from "../models/source-name.js";
import type { Database } from "../db/schema.js";
import { readFields } from "../db/settings-table.js";

const URL_RULE = "must be the base URL of an OpenAI-compatible API, such as http://127.0.0.1:8000/v1, with no password";
const hasNoLogin = (url: string): boolean => !URL.canParse(url) || !(new URL(url).username || new URL(url).password);

export const evaluationSettingsSchema = z.strictObject({
  judge: z.string().trim().min(1).max(1000).nullable(),
  judge_url: z
    .url({ protocol: /^https?$/, error: URL_RULE })
    .max(1000)
    .refine(hasNoLogin, URL_RULE)
    .nullable(),
  safety_model: sourceName.nullable(),
  safety_threshold: numberIn(0.001, 0.999),
  filter_candidates: z.boolean(),
  min_safety_score: numberIn(0, 1).nullable(),
});
export const evaluationChangeSchema = evaluationSettingsSchema.partial();

/** `docs/evaluation.md` says what each means. */
export type EvaluationSettings = z.infer<typeof evaluationSettingsSchema>;

const DEFAULTS: EvaluationSettings = {
  judge: null,
  judge_url: null,
  safety_model: null,
  safety_threshold: 0.5,
  filter_candidates: false,
  min_safety_score: null,
};

export async function readEvaluationSettings(db: Database): Promise<EvaluationSettings> {
  return { ...DEFAULTS, ...(await readFields(db, "evaluation_settings", evaluationSettingsSchema)) };
}
