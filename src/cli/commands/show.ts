import { defined } from "../../input/validation.js";
import type { ModelInfo } from "../../server/dialects/chaiverse/model-info.js";
import { Client } from "../client.js";
import { clientCommand, type ClientOptions } from "../options.js";
import { toPreset } from "../presets.js";
import { printColumns, printJson } from "../terminal.js";

function rows(info: ModelInfo): [string, string][] {
  const {
    stress_check: check,
    quantization_kl: kl,
    stay_in_character,
    user_preference,
    entertaining,
    safety_score,
  } = info;
  const seconds = (value = NaN): string => `${value.toFixed(2)}s`;
  const pairs = (values: object, show: (value: never) => string): string =>
    Object.entries(values)
      .map(([key, value]) => `${key} ${show(value as never)}`)
      .join(", ");
  const formatter = (value: ModelInfo["reward_formatter"]): string | null =>
    typeof value === "object" ? value && JSON.stringify(value) : value;
  const fields = {
    Submission: info.submission_id,
    Status: info.stage ? `${info.status} (${info.stage})` : info.status,
    Error: info.error?.message,
    Retired: info.retirement && `due to ${info.retirement.reason}`,
    "Kept deployed": info.retirement?.kept_because && `since ${info.retirement.kept_because}`,
    Revision: info.revision,
    Name: info.model_name !== info.submission_id && info.model_name,
    Submitted: info.timestamp,
    Owner: info.developer_uid,
    Model: info.model_repo,
    Members: info.submissions?.join(", "),
    Commit: info.model_commit,
    Base: info.base_repo && [info.base_repo, info.base_commit].filter(Boolean).join(" at "),
    Architecture: info.model_architecture,
    Parameters: info.model_num_parameters?.toLocaleString("en"),
    Quantization: info.quantization,
    "KL divergence": kl && `${kl.divergence.toPrecision(2)}, of at most ${kl.limit}`,
    Context: info.context_tokens && `${info.context_tokens} tokens`,
    Formatter: formatter(info.formatter),
    Generation: pairs(info.generation_params ?? {}, (value) => JSON.stringify(value)),
    Settings: info.lock_settings && "locked",
    Reward: info.reward_repo && `${info.reward_repo} (${info.reward_quantization ?? "not inspected"})`,
    "Reward formatter": formatter(info.reward_formatter),
    Scores: pairs(defined({ stay_in_character, user_preference, entertaining, safety_score }), (score: number) =>
      score.toFixed(2),
    ),
    Stages: pairs(info.stage_seconds, seconds),
    "Stress check":
      check &&
      `${check.failed} of ${check.requests} failed, median ${seconds(check.percentiles[50])}, p99 ${seconds(check.percentiles[99])}`,
  };
  return Object.entries(fields).flatMap(([label, value]) => (value ? [[label, value]] : []));
}

export const showCommand = clientCommand(
  "show",
  "show a submission's settings and results",
  "paddock show openai-community-gpt2_v1",
)
  .argument("<submission>", "an id, or a repository's name")
  .option("--preset", "print its sampling settings as a preset for SillyTavern")
  .action(async (name: string, { url, json, preset }: ClientOptions & { preset?: boolean }) => {
    const info = await new Client(url).info(name);
    if (preset) printJson(toPreset(info));
    else if (json) printJson(info);
    else printColumns(rows(info));
  });
