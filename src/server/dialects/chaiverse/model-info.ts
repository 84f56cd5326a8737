import type { Failure } from "../../../errors/errors.js";
import type { Formatter, FormatterChoice } from "../../../prompt/formatter.js";
import type { LogLevel, Progress } from "../../../protocol/job.js";
import { timestamp } from "../../../input/time.js";
import { defined } from "../../../input/validation.js";
import { retirementInfo, type RetirementInfo } from "../../arena/leaderboard.js";
import { defaultParams, type RecipeParams } from "../../models/default-params.js";
import { type ModelKind, shortName } from "../../models/models.js";
import type { StageName, SubmissionStatus } from "../../db/schema.js";
import { type AnySettings, isBlend, kindOf } from "../../sources/submissions/record.js";
import type { LogLine } from "../../tasks/log.js";
import type { SubmissionDetails } from "../../sources/submissions/submissions.js";
import { type ScoreFields, scoreFields } from "./scores.js";

/** The body of `GET /models/{id}`. What inspection has yet to find out is null, as is what a blend has no one value for. */
export interface ModelInfo extends ScoreFields {
  submission_id: string;
  developer_uid: string;
  submission_type: ModelKind;
  status: SubmissionStatus;
  retirement: RetirementInfo | null;
  stage: StageName | null;
  error: Failure | null;
  timestamp: string;
  model_name: string;
  model_repo: string | null;
  /** A blend's members, and the settings that it serves them with. */
  submissions: string[] | null;
  members: { submission_id: string; generation_params: RecipeParams; formatter: Formatter }[] | null;
  model_commit: string | null;
  /** What a LoRA adapter was merged into. */
  base_repo: string | null;
  base_commit: string | null;
  model_architecture: string | null;
  model_num_parameters: number | null;
  quantization: string | null;
  /** Where "auto" chose the type: how far it is from the source, in nats a token. */
  quantization_kl: { divergence: number; limit: number } | null;
  context_tokens: number | null;
  generation_params: RecipeParams | null;
  lock_settings: boolean;
  formatter: Formatter | FormatterChoice | null;
  reward_repo: string | null;
  reward_quantization: string | null;
  reward_formatter: Formatter | FormatterChoice | null;
  /** As they were submitted, without the token. */
  settings: AnySettings | null;
  progress: { step: Progress["step"]; done_bytes: number; total_bytes: number; bytes_per_second: number } | null;
  stage_seconds: Partial<Record<StageName, number>>;
  stress_check: { requests: number; failed: number; mean_seconds: number; percentiles: Record<string, number> } | null;
  logs: { timestamp: string; level: LogLevel; entry: string; line_number: number; path: string }[];
}

/** `before` is how many lines came earlier. */
export function logEntries(lines: readonly LogLine[], before: number): ModelInfo["logs"] {
  return lines.map(({ createdAt, level, entry, stage }, index) => ({
    timestamp: timestamp(createdAt),
    level,
    entry,
    line_number: before + index + 1,
    path: stage ?? "status",
  }));
}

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
