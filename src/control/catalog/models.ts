import { basename, isAbsolute } from "node:path";
import type { Selectable } from "kysely";
import type { BlobFolder } from "../../common/blobs/folder.js";
import { listSome, PaddockError } from "../../common/errors.js";
import type { Database, Tables } from "../db/schema.js";
import { artifactsOf, type Recipe, type RecipeWorkers, workersOf } from "./recipe.js";

const MAX_LISTED_NAMES = 50;

export type ModelState = Tables["models"]["state"];

/** A name that answers. */
export interface Model {
  name: string;
  createdAt: number;
  recipe: Recipe;
  workers: RecipeWorkers;
}

/** Adds a model that is not serving yet. Its artifacts must have rows. */
export async function addModel(db: Database, { name, recipe, createdAt }: Omit<Model, "workers">): Promise<void> {
  const { source } = recipe.generator;
  const alias = isAbsolute(source) ? basename(source) : source;
  await db
    .insertInto("models")
    .values({ name, source, alias, state: "starting", recipe: JSON.stringify(recipe), created_at: createdAt })
    .execute();
  await db
    .insertInto("uses")
    .values(artifactsOf(recipe).map((artifact) => ({ model_name: name, artifact_id: artifact })))
    .execute();
}

export async function setModelState(db: Database, name: string, state: ModelState): Promise<void> {
  await db.updateTable("models").set({ state }).where("name", "=", name).execute();
}

/** Lets the collector have whatever only this model used. */
export async function releaseArtifacts(db: Database, name: string): Promise<void> {
  await db.deleteFrom("uses").where("model_name", "=", name).execute();
}

/** Looks models up. */
export class Models {
  constructor(
    private readonly db: Database,
    private readonly blobs: BlobFolder,
  ) {}

  /** By its own name, in any state. */
  async get(name: string): Promise<Model | undefined> {
    const row = await this.db.selectFrom("models").selectAll().where("name", "=", name).executeTakeFirst();
    return row && this.fromRow(row);
  }

  /** A serving model by its own name, or else the newest one made from a repository or folder of that name. */
  async findServing(name: string): Promise<Model | undefined> {
    const row = await this.db
      .selectFrom("models")
      .selectAll()
      .where("state", "=", "serving")
      .where((eb) =>
        eb.or([
          eb("name", "=", name),
          eb("source", "=", name),
          eb(eb.fn("lower", ["alias"]), "=", eb.fn("lower", [eb.val(name)])),
        ]),
      )
      .orderBy((eb) => eb("name", "=", name), "desc")
      .orderBy("created_at", "desc")
      .executeTakeFirst();
    return row && this.fromRow(row);
  }

  /** Every name that `findServing` knows, but for folders' paths: aliases first, then the models' own. Newest first. */
  async servingNames(): Promise<{ name: string; createdAt: number }[]> {
    const rows = await this.db
      .selectFrom("models")
      .select(["name", "alias", "created_at as createdAt"])
      .where("state", "=", "serving")
      .orderBy("created_at", "desc")
      .execute();
    const names = new Map<string, { name: string; createdAt: number }>();
    for (const { name, createdAt } of [...rows.map((row) => ({ ...row, name: row.alias })), ...rows]) {
      if (!names.has(name.toLowerCase())) names.set(name.toLowerCase(), { name, createdAt });
    }
    return [...names.values()];
  }

  /** The error for a name that nothing answers to. `why` replaces the usual first sentence. */
  async notFound(
    name: string,
    why = `There is no model named ${JSON.stringify(name.slice(0, 200))}.`,
  ): Promise<PaddockError> {
    const names = (await this.servingNames()).map((each) => each.name);
    const available =
      names.length > 0
        ? `Available models: ${listSome(names, MAX_LISTED_NAMES)}.`
        : `No model is deployed; add one with "paddock submit owner/name".`;
    return new PaddockError("model_not_found", `${why} ${available}`);
  }

  /** Those that are starting or serving. */
  async active(): Promise<Model[]> {
    const rows = await this.db.selectFrom("models").selectAll().where("state", "in", ["starting", "serving"]).execute();
    return rows.map((row) => this.fromRow(row));
  }

  private fromRow(row: Selectable<Tables["models"]>): Model {
    const recipe = JSON.parse(row.recipe) as Recipe;
    return { name: row.name, createdAt: row.created_at, recipe, workers: workersOf(recipe, this.blobs) };
  }
}
