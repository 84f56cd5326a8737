import type { Failure } from "../../../common/errors.js";
import type { Formatter, FormatterChoice } from "../../../common/prompt/formatter.js";
import type { LogLevel, Progress } from "../../../common/protocol/job.js";
import { defined } from "../../../common/validation.js";
import { defaultParams, type GenerationParams } from "../../catalog/generation-params.js";
import type { StageName, SubmissionStatus } from "../../db/schema.js";
import type { SubmissionDetails } from "../../submissions/submissions.js";

/** The body of `GET /models/{id}`. What inspection has yet to find out is null. */
export interface ModelInfo {
  submission_id: string;
  developer_uid: string;
  status: SubmissionStatus;
  stage: StageName | null;
  error: Failure | null;
  timestamp: string;
  model_name: string;
  model_repo: string;
  model_commit: string | null;
  model_architecture: string | null;
  model_num_parameters: number | null;
  quantization: string | null;
  context_tokens: number | null;
  generation_params: GenerationParams;
  formatter: Formatter | FormatterChoice | null;
  reward_repo: string | null;
  reward_quantization: string | null;
  reward_formatter: Formatter | FormatterChoice | null;
  safety_score: number | null;
  progress: { step: Progress["step"]; done_bytes: number; total_bytes: number; bytes_per_second: number } | null;
  stage_seconds: Partial<Record<StageName, number>>;
  stress_check: { requests: number; failed: number; mean_seconds: number; percentiles: Record<string, number> } | null;
  logs: { timestamp: string; level: LogLevel; entry: string; line_number: number; path: string }[];
}

/** Python before 3.11 cannot read a time that ends in Z. */
const timestamp = (epochMs: number): string => new Date(epochMs).toISOString().replace("Z", "+00:00");

export function modelInfo(details: SubmissionDetails): ModelInfo {
  const { settings, recipe, progress, status } = details;
  const { stressCheck: check, stageSeconds } = details.findings;
  return {
    submission_id: details.id,
    developer_uid: details.developer,
    status,
    stage: details.stage,
    error: status === "pending" ? null : (details.failure ?? null),
    timestamp: timestamp(details.createdAt),
    model_name: settings.model_name ?? details.id,
    model_repo: settings.model_repo,
    model_commit: recipe?.generator.commit ?? null,
    model_architecture: recipe?.generator.architecture ?? null,
    model_num_parameters: recipe?.generator.parameters ?? null,
    quantization: recipe?.generator.quantization ?? settings.quantization ?? null,
    context_tokens: recipe?.generator.contextTokens ?? null,
    generation_params: recipe?.params ?? {
      ...defaultParams(Boolean(settings.reward_repo)),
      ...defined(settings.generation_params ?? {}),
    },
    formatter: recipe?.generator.formatter ?? settings.formatter ?? null,
    reward_repo: settings.reward_repo ?? null,
    reward_quantization: recipe?.reward?.quantization ?? settings.reward_quantization ?? null,
    reward_formatter: recipe?.reward?.formatter ?? settings.reward_formatter ?? null,
    safety_score: null,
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
    logs: details.log.map(({ createdAt, level, entry, stage }, index) => ({
      timestamp: timestamp(createdAt),
      level,
      entry,
      line_number: index + 1,
      path: stage ?? "status",
    })),
  };
}
