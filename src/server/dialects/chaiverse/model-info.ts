import { z } from "zod";
import { formatterSchema, formatterChoiceSchema } from "../../../prompt/formatter.js";
import { timestamp } from "../../../input/time.js";
import { defined } from "../../../input/validation.js";
import { retirementInfo, retirementInfoSchema } from "../../arena/leaderboard.js";
import { defaultParams, recipeParamsSchema } from "../../models/default-params.js";
import { shortName } from "../../models/models.js";
import { SUBMISSION_STATUSES, STAGE_NAMES } from "../../db/schema.js";
import { isBlend, kindOf, logEntries, logEntrySchema } from "../../sources/submissions/record.js";
import type { SubmissionDetails } from "../../sources/submissions/submissions.js";
import { scoreFields, scoreFieldsSchema } from "./scores.js";
import { failureSchema } from "../../http/errors.js";
import { settingsSchema } from "../../sources/submissions/settings.js";
import { blendSchema, rewardBlendSchema } from "../../sources/submissions/blend-settings.js";

/** The body of `GET /models/{id}`. What inspection has yet to find out is null, as is what a blend has no one value for. */
export const modelInfoSchema = scoreFieldsSchema.extend({
  submission_id: z.string(),
  developer_uid: z.string(),
  submission_type: z.enum(["basic", "blend", "reward_blend"]),
  status: z.enum(SUBMISSION_STATUSES),
  retirement: retirementInfoSchema.nullable(),
  stage: z.enum(STAGE_NAMES).nullable(),
  error: failureSchema.nullable(),
  timestamp: z.string(),
  model_name: z.string(),
  model_repo: z.string().nullable(),
  /** A blend's members, and the settings that it serves them with. */
  submissions: z.array(z.string()).nullable(),
  members: z
    .array(z.object({ submission_id: z.string(), generation_params: recipeParamsSchema, formatter: formatterSchema }))
    .nullable(),
  model_commit: z.string().nullable(),
  /** What a LoRA adapter was merged into. */
  base_repo: z.string().nullable(),
  base_commit: z.string().nullable(),
  model_architecture: z.string().nullable(),
  model_num_parameters: z.number().nullable(),
  quantization: z.string().nullable(),
  /** Where "auto" chose the type: how far it is from the source, in nats a token. */
  quantization_kl: z.object({ divergence: z.number(), limit: z.number() }).nullable(),
  context_tokens: z.number().nullable(),
  generation_params: recipeParamsSchema.nullable(),
  lock_settings: z.boolean(),
  formatter: z.union([formatterSchema, formatterChoiceSchema]).nullable(),
  reward_repo: z.string().nullable(),
  reward_quantization: z.string().nullable(),
  reward_formatter: z.union([formatterSchema, formatterChoiceSchema]).nullable(),
  /** As they were submitted, without the token. */
  settings: z.union([settingsSchema, rewardBlendSchema, blendSchema]).nullable(),
  progress: z
    .object({
      step: z.enum(["download", "convert"]),
      done_bytes: z.number(),
      total_bytes: z.number(),
      bytes_per_second: z.number(),
    })
    .nullable(),
  stage_seconds: z.partialRecord(z.enum(STAGE_NAMES), z.number()),
  stress_check: z
    .object({
      requests: z.number(),
      failed: z.number(),
      mean_seconds: z.number(),
      percentiles: z.record(z.string(), z.number()),
    })
    .nullable(),
  logs: z.array(logEntrySchema),
});
export type ModelInfo = z.infer<typeof modelInfoSchema>;

export function modelInfo(details: SubmissionDetails): ModelInfo {
  const { settings, model, progress, status } = details;
  const basic = isBlend(settings) ? undefined : settings;
  const recipe = basic && model?.members[0]?.recipe;
  const reward = settings.reward_repo ? model?.members[0]?.recipe.reward : undefined;
  const members = model?.members.map(({ name, recipe: { params, generator } }) => ({
    submission_id: name,
    generation_params: params,
    formatter: generator.formatter,
  }));
  const measured = recipe?.generator.measured;
  const { stressCheck: check, stageSeconds } = details.findings;
  return {
    submission_id: details.id,
    developer_uid: details.developer,
    submission_type: kindOf(settings),
    status,
    retirement: retirementInfo(details.retirement),
    stage: details.stage,
    error: status === "pending" ? null : (details.failure ?? null),
    timestamp: timestamp(details.createdAt),
    model_name: settings.model_name ?? details.id,
    model_repo: basic?.model_repo ?? null,
    submissions: isBlend(settings) ? settings.submissions : null,
    members: basic ? null : (members ?? null),
    model_commit: recipe?.generator.commit ?? null,
    base_repo: recipe?.generator.base?.source ?? basic?.base_repo ?? null,
    base_commit: recipe?.generator.base?.commit ?? null,
    model_architecture: recipe?.generator.architecture ?? null,
    model_num_parameters: recipe?.generator.parameters || null,
    quantization: recipe?.generator.quantization ?? basic?.quantization ?? null,
    quantization_kl: measured ? { divergence: measured.klDivergence, limit: measured.klLimit } : null,
    context_tokens: recipe?.generator.contextTokens || null,
    generation_params: basic
      ? (recipe?.params ?? { ...defaultParams(Boolean(basic.reward_repo)), ...defined(basic.generation_params ?? {}) })
      : null,
    lock_settings: basic?.lock_settings ?? false,
    formatter: recipe?.generator.formatter ?? basic?.formatter ?? null,
    reward_repo: settings.reward_repo ?? null,
    reward_quantization: reward?.quantization ?? settings.reward_quantization ?? null,
    reward_formatter: reward?.formatter ?? settings.reward_formatter ?? null,
    settings,
    ...scoreFields(details.evaluations),
    progress: progress
      ? {
          step: progress.step,
          done_bytes: progress.doneBytes,
          total_bytes: progress.totalBytes,
          bytes_per_second: progress.bytesPerSecond,
        }
      : null,
    stage_seconds: stageSeconds ?? {},
    stress_check: check
      ? {
          requests: check.requests,
          failed: check.failed,
          mean_seconds: check.meanSeconds,
          percentiles: check.percentiles,
        }
      : null,
    logs: logEntries(details.log, 0),
  };
}

/** For those who do not own it. Logs and errors name the server's folders. */
export function publicInfo(info: ModelInfo): ModelInfo {
  const { model_repo: model, base_repo: base, reward_repo: reward, error } = info;
  return {
    ...info,
    model_repo: model && shortName(model),
    base_repo: base && shortName(base),
    reward_repo: reward && shortName(reward),
    error: error && { code: error.code, message: "Its owner can read why." },
    settings: null,
    logs: [],
  };
}
