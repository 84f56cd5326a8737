import { Option } from "commander";
import { PaddockError } from "../../errors/errors.js";
import { FORMATTER_NAMES } from "../../prompt/formatter.js";
import { defined } from "../../input/validation.js";

import { Client } from "../client.js";
import { submitAndFollow } from "../follow.js";
import {
  baseOption,
  clientCommand,
  type ClientOptions,
  parseNumber,
  quantOption,
  SOURCE_HELP,
  sourceName,
} from "../options.js";
import { readPreset, readSettingsFile } from "../settings-file.js";

/** Each is a flag of the same name, with hyphens. */
const NUMBER_PARAMS = {
  best_of: "candidates for each reply (default: 4 with a reward model, else 1)",
  temperature: "default: 1",
  top_p: "default: 1",
  top_k: "0 is off (default: 40)",
  min_p: "default: 0",
  presence_penalty: "default: 0",
  frequency_penalty: "default: 0",
  repetition_penalty: "default: 1",
  typical_p: "default: 1",
  dry_multiplier: "discourage repeated phrases, such as 0.8 (default: off)",
  xtc_probability: "how often to pass over the likeliest tokens, such as 0.5 (default: off)",
  max_input_tokens: "truncate prompts to this length",
  max_output_tokens: "end replies at this length",
  early_rejection_tokens: "score the candidates at this length, such as 8, and finish only the best (default: off)",
  truncation_step: "the share of the prompt that is dropped at once (default: 0.25)",
};
const paramOptions = Object.entries(NUMBER_PARAMS).map(([key, description]) => ({
  key,
  option: new Option(`--${key.replaceAll("_", "-")} <number>`, description).argParser(parseNumber),
}));

interface SubmitOptions extends ClientOptions, Record<string, unknown> {
  settings?: string;
  preset?: string;
  lock?: boolean;
  name?: string;
  quant?: string;
  formatter?: string;
  base?: string;
  at?: string;
  atModel?: string;
  reward?: string;
  rewardBase?: string;
  rewardQuant?: string;
  rewardFormatter?: string;
  stop?: string[];
  wait: boolean;
}

async function submissionFrom(model: string | undefined, options: SubmitOptions): Promise<Record<string, unknown>> {
  // A settings file may stand in the model's place.
  const modelIsFile = options.settings === undefined && /\.(json|ya?ml)$/i.test(model ?? "");
  const file = modelIsFile ? model : options.settings;
  const base = file === undefined ? {} : await readSettingsFile(file);
  const preset = options.preset === undefined ? {} : await readPreset(options.preset);
  const flags = defined({
    ...Object.fromEntries(paramOptions.map(({ key, option }) => [key, options[option.attributeName()]])),
    stopping_words: options.stop,
  });
  const params = { ...preset, ...flags };
  const submission: Record<string, unknown> = {
    ...base,
    ...defined({
      model_repo: model === undefined || modelIsFile ? undefined : sourceName(model),
      base_repo: options.base,
      url: options.at,
      url_model: options.atModel,
      url_key: (options.at ?? base.url) && !base.url_key ? process.env.PADDOCK_URL_KEY : undefined,
      model_name: options.name,
      quantization: options.quant,
      lock_settings: options.lock,
      formatter: options.formatter,
      reward_repo: options.reward && sourceName(options.reward),
      reward_base_repo: options.rewardBase && sourceName(options.rewardBase),
      reward_quantization: options.rewardQuant,
      reward_formatter: options.rewardFormatter,
      generation_params:
        Object.keys(params).length > 0 ? { ...(base.generation_params as object), ...params } : undefined,
    }),
  };
  if (file === undefined && model === undefined) {
    throw new PaddockError("invalid_request", `Name a model or a settings file, as in "paddock submit owner/name".`);
  }
  return submission;
}

async function submit(model: string | undefined, options: SubmitOptions): Promise<void> {
  await submitAndFollow(new Client(options.url), "submit", await submissionFrom(model, options), options);
}

export const submitCommand = clientCommand(
  "submit",
  "submit a model, and follow it until it is deployed",
  "paddock submit HuggingFaceTB/SmolLM2-135M-Instruct --reward ./my-reward-model --best-of 4",
  "paddock submit --settings submission.yaml",
)
  .argument("[model]", SOURCE_HELP)
  .option("--settings <file>", "a submission as JSON or YAML; flags override it")
  .option("--preset <file>", "sampling settings that SillyTavern has exported")
  .option("--lock", "ignore the settings that clients send")
  .option("--name <name>", "a display name")
  .option("--at <url>", "an OpenAI-compatible server that holds the model; its key goes in PADDOCK_URL_KEY")
  .option("--at-model <name>", "its name there (default: the repository's)")
  .addOption(baseOption())
  .addOption(quantOption())
  .option("--formatter <name>", FORMATTER_NAMES.join(", "))
  .option("--reward <model>", "a reward model: a repository or a folder")
  .option("--reward-base <model>", "as --base, for the reward model")
  .option("--reward-quant <type>", "default: as --quant")
  .option("--reward-formatter <name>", "default: pygmalion")
  .option(
    "--stop <word>",
    String.raw`a stopping word, in which \n is a new line; repeat for more`,
    (word, words: string[] = []) => [...words, word.replaceAll(String.raw`\n`, "\n")],
  )
  .option("--no-wait", "print the submission's id, and return at once")
  .action(submit);
for (const { option } of paramOptions) submitCommand.addOption(option);
