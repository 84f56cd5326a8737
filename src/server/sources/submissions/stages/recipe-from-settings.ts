import { expectedBytes } from "../../../../checkpoint/quantization.js";
import { KIND_NAMES, type ModelSummary } from "../../../../checkpoint/summary.js";
import { PaddockError } from "../../../../errors/errors.js";
import type { Source } from "../../../../hub/source.js";
import { type Formatter, type FormatterChoice, PYGMALION, resolveFormatter } from "../../../../prompt/formatter.js";
import { defined } from "../../../../input/validation.js";
import { artifactKey, type WantedArtifact } from "../../../tasks/artifacts.js";
import { defaultParams, type RecipeParams } from "../../../models/default-params.js";
import { unknownWeights } from "../../../models/outside.js";
import { type Recipe, type RecipeModel, type Role, servedContextTokens } from "../../../models/recipe.js";
import type { Settings } from "../settings.js";

export interface Inspected {
  generator: WantedArtifact;
  reward?: WantedArtifact;
}

const invalid = (message: string): PaddockError => new PaddockError("invalid_request", message);

function whyNot({ kind }: ModelSummary, role: Role): string {
  if (role === "reward") {
    const what = kind === "language" ? "a language model with no score head" : KIND_NAMES[kind];
    return `is ${what}. Give a ForSequenceClassification model with one or two labels as reward_repo`;
  }
  return kind === "reward"
    ? "is a classifier, and cannot write replies. Give it as reward_repo, and a language model as model_repo"
    : `is ${KIND_NAMES[kind]}, and cannot write replies. Give a language model as model_repo`;
}

const commitOf = (source: Source): string | undefined => (source.kind === "hub" ? source.commit : undefined);

interface Use {
  kind: Role;
  formatter: FormatterChoice | null | undefined;
  fallback: Formatter;
  tokens: number;
  tokensFrom: string;
}

export function generatorUse(params: RecipeParams, formatter: Use["formatter"], fallback: Formatter): Use {
  return {
    kind: "language",
    formatter,
    fallback,
    tokens: params.max_input_tokens + params.max_output_tokens,
    tokensFrom: `max_input_tokens (${params.max_input_tokens}) plus max_output_tokens (${params.max_output_tokens})`,
  };
}

/** Refuses a use that the model cannot be put to. */
export function settingsFor(
  name: string,
  summary: ModelSummary,
  use: Use,
): Pick<RecipeModel, "contextTokens" | "formatter"> {
  if (summary.kind !== use.kind) throw invalid(`${name} ${whyNot(summary, use.kind)}.`);
  if (use.tokens > summary.contextTokens) {
    throw invalid(
      `${use.tokensFrom} is ${use.tokens}, but the context of ${name} holds ${summary.contextTokens} tokens. Lower it.`,
    );
  }
  const formatter = resolveFormatter(use.formatter, use.fallback);
  if (formatter === "auto" && !summary.hasChatTemplate) {
    throw invalid(
      `The formatter "auto" needs a chat template, and ${name} has none. Choose a preset such as pygmalion.`,
    );
  }
  return { contextTokens: servedContextTokens(summary, use.kind, use.tokens), formatter };
}

export function recipeModel(wanted: WantedArtifact, use: Use): RecipeModel {
  const { source, summary, quantization } = wanted;
  return {
    artifact: artifactKey(wanted),
    source: source.name,
    commit: commitOf(source),
    base: source.base && { source: source.base.name, commit: commitOf(source.base) },
    quantization,
    architecture: summary.architecture,
    parameters: summary.parameters,
    weightBytes: expectedBytes(summary, quantization),
    kvBytesPerToken: summary.kvBytesPerToken,
    stateBytes: summary.stateBytes,
    shortRopeTokens: summary.shortRopeTokens,
    ...settingsFor(source.name, summary, use),
  };
}

function remoteModel(
  { model_repo, url, url_model, url_timeout_seconds: seconds, formatter }: Settings,
  key?: string,
): RecipeModel {
  return {
    ...unknownWeights("remote"),
    source: model_repo,
    remote: {
      kind: "url",
      url: url as string,
      model: url_model ?? model_repo,
      key,
      timeoutMs: seconds ? 1000 * seconds : undefined,
    },
    contextTokens: 0,
    formatter: resolveFormatter(formatter, "auto"),
  };
}

/** Checks a submitter's settings against the models that they name, and fills in the rest. */
export function recipeFromSettings(
  settings: Settings,
  { generator, reward }: Partial<Inspected>,
  urlKey?: string,
): Recipe {
  const given = defined(settings.generation_params ?? {});
  const params = { ...defaultParams(reward !== undefined, generator?.summary.contextTokens), ...given };
  return {
    params,
    given: Object.keys(given) as (keyof RecipeParams)[],
    isLocked: settings.lock_settings || undefined,
    generator: generator
      ? recipeModel(
          generator,
          generatorUse(params, settings.formatter, generator.summary.hasChatTemplate ? "auto" : PYGMALION),
        )
      : remoteModel(settings, urlKey),
    reward:
      reward &&
      recipeModel(reward, {
        kind: "reward",
        formatter: settings.reward_formatter,
        fallback: PYGMALION,
        tokens: params.reward_max_token_input,
        tokensFrom: "reward_max_token_input",
      }),
  };
}
