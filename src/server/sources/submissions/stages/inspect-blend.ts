import { PaddockError } from "../../../../errors/errors.js";
import { PYGMALION, resolveFormatter } from "../../../../prompt/formatter.js";
import { defined } from "../../../../input/validation.js";
import { isBuilt, summaryOf, type WantedArtifact } from "../../../tasks/artifacts.js";
import { defaultParams, type RecipeParams } from "../../../models/default-params.js";
import type { Definition } from "../../../models/models.js";
import { artifactsOf, type Recipe } from "../../../models/recipe.js";
import type { Database } from "../../../db/schema.js";
import type { BlendSettings, Override } from "../blend-settings.js";
import { findSubmission } from "../record.js";
import type { StageContext } from "../stage.js";
import { generatorUse, recipeModel, settingsFor } from "./recipe-from-settings.js";

async function overridden(db: Database, recipe: Recipe, { generation_params, formatter }: Override): Promise<Recipe> {
  const given = defined(generation_params ?? {});
  const params = { ...recipe.params, ...given };
  const { generator } = recipe;
  const use = generatorUse(params, formatter, generator.formatter);
  return {
    ...recipe,
    params,
    given: [...new Set([...recipe.given, ...(Object.keys(given) as (keyof RecipeParams)[])])],
    generator: {
      ...generator,
      ...(generator.remote
        ? { formatter: resolveFormatter(formatter, generator.formatter) }
        : settingsFor(generator.source, await summaryOf(db, generator.artifact), use)),
    },
  };
}

/** Every member of a reward blend is judged by the blend's reward model, over all of their candidates. */
function judgedBy(recipe: Recipe, reward: WantedArtifact, settings: BlendSettings): Recipe {
  const window = Math.min(defaultParams(true).reward_max_token_input, reward.summary.contextTokens);
  const samples = settings.num_samples ?? Math.max(defaultParams(true).best_of, settings.submissions.length);
  return {
    ...recipe,
    params: { ...recipe.params, best_of: samples, reward_max_token_input: window },
    reward: recipeModel(reward, {
      kind: "reward",
      formatter: settings.reward_formatter,
      fallback: PYGMALION,
      tokens: window,
      tokensFrom: "reward_max_token_input",
    }),
  };
}

export async function hasPendingMember({ db }: StageContext, settings: BlendSettings): Promise<boolean> {
  for (const id of settings.submissions) if ((await findSubmission(db, id))?.status === "pending") return true;
  return false;
}

/** Copies the members' recipes, so that the blend goes on whatever becomes of their submissions. */
export async function blendDefinition(
  { db, blobs, models }: StageContext,
  settings: BlendSettings,
  reward: WantedArtifact | undefined,
): Promise<Definition> {
  const members: { name: string; recipe: Recipe }[] = [];
  for (const name of settings.submissions) {
    const status = (await findSubmission(db, name))?.status;
    const own = (await models.get(name))?.members[0]?.recipe;
    const built = await Promise.all((own ? artifactsOf(own) : []).map((artifact) => isBuilt(db, blobs, artifact)));
    if (!own || status === "failed" || built.includes(false) || (own.generator.remote && status === "torndown")) {
      const fate = status === "failed" || status === "torndown" ? `is ${status}` : "has lost its files";
      throw new PaddockError(
        "invalid_request",
        `${name} ${fate}, so it cannot join a blend. Submit it again, and blend the new id.`,
      );
    }
    const recipe = await overridden(db, own, settings.override?.[name] ?? {});
    members.push({ name, recipe: reward ? judgedBy(recipe, reward, settings) : recipe });
  }
  return { kind: reward ? "reward_blend" : "blend", members };
}
