import { basename, isAbsolute } from "node:path";
import type { Selectable } from "kysely";
import type { BlobFolder } from "../../blobs/folder.js";
import { listSome, PaddockError } from "../../errors/errors.js";
import type { Database, Tables } from "../db/schema.js";
import type { WorkerSpec } from "../runtime/runtime.js";
import { artifactsOf, both, type LocalSettings, type Recipe, type RecipeWorkers, workersOf } from "./recipe.js";

const MAX_LISTED_NAMES = 50;

export type ModelState = Tables["models"]["state"];

export type ModelKind = "basic" | "blend" | "reward_blend";

/** A recipe, under the name of the submission that it came from. */
export interface Member {
  name: string;
  recipe: Recipe;
  workers: RecipeWorkers;
}

/** A name that answers. A basic model is its own only member. */
export interface Model {
  name: string;
  kind: ModelKind;
  createdAt: number;
  members: Member[];
}

/** As it is stored: one recipe, or a blend of several. */
export type Definition = Recipe | { kind: Exclude<ModelKind, "basic">; members: Omit<Member, "workers">[] };

export function recipesOf(model: Definition | Model): Recipe[] {
  return "members" in model ? model.members.map(({ recipe }) => recipe) : [model];
}

export function artifactsUsedBy(model: Definition | Model): string[] {
  return [...new Set(recipesOf(model).flatMap(artifactsOf))];
}

export function workersUsedBy({ members }: Model): WorkerSpec[] {
  return [...new Map(members.flatMap(({ workers }) => both(workers)).map((worker) => [worker.key, worker])).values()];
}

/** Every submission is a language model. */
export const kindOf = ({ members }: Model): LocalSettings["kind"] => members[0]?.recipe.local?.kind ?? "language";

/** Such a back end does whatever it has a method for, whatever its kind. */
export function isOnGrpc({ members: [first] }: { members: Member[] }): boolean {
  const worker = first?.workers.generator;
  return worker !== undefined && "backend" in worker && worker.backend.kind === "grpc";
}

/** A folder goes by its own name, so that its path is shown to no one. */
export const shortName = (source: string): string => (isAbsolute(source) ? basename(source) : source);

/** Adds a model that is not serving yet. Its artifacts must have rows. */
export async function addModel(db: Database, name: string, definition: Definition, createdAt: number): Promise<void> {
  const source = "members" in definition ? name : definition.generator.source;
  await db
    .insertInto("models")
    .values({
      name,
      source,
      alias: shortName(source),
      state: "starting",
      recipe: JSON.stringify(definition),
      created_at: createdAt,
    })
    .execute();
  for (const artifact of artifactsUsedBy(definition)) {
    await db.insertInto("uses").values({ model_name: name, artifact_id: artifact }).execute();
  }
}

/** Completes the recipe of a basic model that has yet to serve. */
export async function settleRecipe(db: Database, name: string, recipe: Recipe): Promise<void> {
  await db
    .updateTable("models")
    .set({ recipe: JSON.stringify(recipe) })
    .where("name", "=", name)
    .execute();
}

export async function requireServing(db: Database, name: string): Promise<void> {
  const row = await db.selectFrom("models").select("state").where("name", "=", name).executeTakeFirst();
  if (row?.state === "serving") return;
  throw new PaddockError(
    "conflict",
    `${name} is not deployed. Bring it back with "paddock redeploy ${name}", then try again.`,
  );
}

export async function setModelState(db: Database, name: string, state: ModelState): Promise<void> {
  await db.updateTable("models").set({ state }).where("name", "=", name).execute();
}

async function definitionOf(db: Database, name: string): Promise<Definition | undefined> {
  const row = await db.selectFrom("models").select("recipe").where("name", "=", name).executeTakeFirst();
  return row && (JSON.parse(row.recipe) as Definition);
}

export async function urlKeyOf(db: Database, name: string): Promise<string | undefined> {
  const definition = await definitionOf(db, name);
  return definition && recipesOf(definition)[0]?.generator.remote?.key;
}

/** For a model that will never serve again. */
export async function eraseUrlKeys(db: Database, name: string): Promise<void> {
  const definition = await definitionOf(db, name);
  if (!definition) return;
  for (const { generator } of recipesOf(definition)) delete generator.remote?.key;
  await db
    .updateTable("models")
    .set({ recipe: JSON.stringify(definition) })
    .where("name", "=", name)
    .execute();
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
    /** Those of the models folder, which have no rows. */
    private readonly others?: { names(): Promise<{ name: string }[]>; resolved(): Promise<Model[]> },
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
    const names = [...(await this.servingNames()), ...((await this.others?.names()) ?? [])].map((each) => each.name);
    const available =
      names.length > 0
        ? `Available models: ${listSome(names, MAX_LISTED_NAMES)}.`
        : `No model is deployed; add one with "paddock submit owner/name".`;
    return new PaddockError("model_not_found", `${why} ${available}`);
  }

  /** Those that are starting or serving. */
  async active(): Promise<Model[]> {
    const rows = await this.db.selectFrom("models").selectAll().where("state", "in", ["starting", "serving"]).execute();
    return [...rows.map((row) => this.fromRow(row)), ...((await this.others?.resolved()) ?? [])];
  }

  private fromRow(row: Selectable<Tables["models"]>): Model {
    const definition = JSON.parse(row.recipe) as Definition;
    const { kind, members } =
      "members" in definition
        ? definition
        : { kind: "basic" as const, members: [{ name: row.name, recipe: definition }] };
    return {
      name: row.name,
      kind,
      createdAt: row.created_at,
      members: members.map((member) => ({ ...member, workers: workersOf(member.recipe, this.blobs) })),
    };
  }
}
