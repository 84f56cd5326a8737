import { isDeepStrictEqual } from "node:util";
import { digestOf } from "../../blobs/digest.js";
import type { FormatterChoice } from "../../prompt/formatter.js";
import { defined } from "../../input/validation.js";
import type { Entrant, Pool } from "./pool.js";
import { defaultParams, type RecipeParams } from "../models/default-params.js";
import { type Definition, shortName } from "../models/models.js";
import type { Recipe } from "../models/recipe.js";
import type { Database } from "../db/schema.js";
import { headlinesOf } from "../evaluation/results.js";
import { fromRow, isBlend, type Submission } from "../sources/submissions/record.js";
import type { Settings } from "../sources/submissions/settings.js";

/** `recipe` is absent for a blend, and until it has been inspected. */
export type Listed = Submission & { recipe?: Recipe };

/** Oldest first. */
export async function listSubmissions(db: Database, { ids, statuses }: Parameters<Pool>[0] = {}): Promise<Listed[]> {
  const rows = await db
    .selectFrom("submissions")
    .leftJoin("models", "models.name", "submissions.id")
    .selectAll("submissions")
    .select("recipe")
    .$if(ids !== undefined, (query) => query.where("id", "in", ids ?? []))
    .$if(statuses !== undefined, (query) => query.where("status", "in", statuses ?? []))
    .orderBy("submissions.created_at")
    .orderBy("version")
    .execute();
  return rows.map((row) => {
    const definition = row.recipe === null ? undefined : (JSON.parse(row.recipe) as Definition);
    return { ...fromRow(row), recipe: definition && "members" in definition ? undefined : definition };
  });
}

/** What the submitter chose apart from the weights, so that one settings file reads the same on every model. */
function describeSettings(settings: Settings): string {
  const defaults = defaultParams(Boolean(settings.reward_repo));
  const params = Object.entries(defined(settings.generation_params ?? {}))
    .filter(([key, value]) => !isDeepStrictEqual(value, defaults[key as keyof RecipeParams]))
    .map(([key, value]) => `${key} ${JSON.stringify(value)}`);
  const nameOf = (choice: FormatterChoice): string =>
    typeof choice === "string" ? choice : `custom-${digestOf(choice).slice(0, 6)}`;
  const others = Object.entries(
    defined({
      formatter: settings.formatter && nameOf(settings.formatter),
      reward: settings.reward_repo && shortName(settings.reward_repo),
      reward_quantization: settings.reward_quantization,
      reward_formatter: settings.reward_formatter && nameOf(settings.reward_formatter),
    }),
  ).map((entry) => entry.join(" "));
  return [...params.sort(), ...others].join(", ") || "default settings";
}

function entrantOf({ id, developer, status, retirement, settings, recipe, createdAt, findings }: Listed): Entrant {
  const entrant = {
    id,
    name: settings.model_name ?? id,
    owner: developer,
    status,
    retirement,
    createdAt,
    latencySeconds: findings.stressCheck?.percentiles[50],
    parameters: recipe?.generator.parameters || undefined,
  };
  if (!recipe || isBlend(settings)) return entrant;
  const { source, quantization, remote } = recipe.generator;
  const artifact = remote ? digestOf([remote.url, remote.model]) : recipe.generator.artifact;
  return {
    ...entrant,
    recipe: { artifact, weights: `${shortName(source)} ${quantization}`, settings: describeSettings(settings) },
  };
}

export const poolOf =
  (db: Database): Pool =>
  async (filter) => {
    const entrants = (await listSubmissions(db, filter)).map(entrantOf);
    const headlines = await headlinesOf(
      db,
      entrants.map(({ id }) => id),
    );
    return entrants.map((entrant) => ({ ...entrant, ...headlines.get(entrant.id) }));
  };
