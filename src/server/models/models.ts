import type { Insertable, Selectable, UpdateObject } from "kysely";
import { LRUCache } from "lru-cache";
import { z } from "zod";
import type { BlobFolder } from "../../blobs/folder.js";
import { conflict } from "../../errors/errors.js";
import { clockOf } from "../db/clock.js";
import { readStored } from "../db/json.js";
import type { Database, Tables } from "../db/schema.js";
import { flushedLater } from "../db/transactions.js";
import { type Model, modelOf } from "./model.js";
import { artifactsOf, type Revision, revisionDigest, revisionSchema } from "./revision.js";
import { shortName } from "./source-name.js";

/** Retirement asks only whether an app has called within a week. */
const CALL_PRECISION_MS = 60_000;
const MAX_CACHED_REVISIONS = 10_000;

const urlKeysSchema = z.record(z.string(), z.string());

/** Revisions never change, so each is read and validated once. */
const revisions = new LRUCache<string, Revision>({ max: MAX_CACHED_REVISIONS });

/** For a row of `models` that is joined to its revision's content. */
export function revisionIn(row: Record<"revision" | "content", string | null>): Revision | undefined {
  const { revision: digest, content } = row;
  if (!digest || !content) return undefined;
  if (!revisions.has(digest)) revisions.set(digest, readStored(revisionSchema, "revisions.content", digest, content));
  return revisions.get(digest);
}

async function revisionOf(db: Database, digest: string): Promise<Revision> {
  const stored = db.selectFrom("revisions").select(["id as revision", "content"]).where("id", "=", digest);
  return revisions.get(digest) ?? (revisionIn(await stored.executeTakeFirstOrThrow()) as Revision);
}

/** Adds a model that has no revision yet, unless its id is there already. */
export async function addModel(
  db: Database,
  row: Omit<Insertable<Tables["models"]>, "alias" | "state">,
): Promise<void> {
  await db
    .insertInto("models")
    .values({ ...row, alias: shortName(row.name).toLowerCase(), state: "starting" })
    .onConflict((conflict) => conflict.doNothing())
    .execute();
}

export async function updateModel(db: Database, id: string, changes: UpdateObject<Tables, "models">): Promise<void> {
  await db.updateTable("models").set(changes).where("id", "=", id).execute();
}

/** For a model that is not serving. Its artifacts must have rows, and it keeps them from then on. */
export async function setRevision(db: Database, id: string, revision: Revision): Promise<void> {
  const digest = revisionDigest(revision);
  await db
    .insertInto("revisions")
    .values({ id: digest, content: JSON.stringify(revision) })
    .onConflict((conflict) => conflict.doNothing())
    .execute();
  await updateModel(db, id, { revision: digest });
  await setUses(db, id, artifactsOf(revision));
}

/** The artifacts that `holder` keeps from the collector, in place of those that it kept before. */
export async function setUses(db: Database, holder: string, artifacts: readonly string[]): Promise<void> {
  await db.deleteFrom("uses").where("holder", "=", holder).execute();
  for (const artifact_id of new Set(artifacts)) await db.insertInto("uses").values({ holder, artifact_id }).execute();
}

/** Stops it for good. Its record stays, and its files are left to the collector. */
export async function releaseModel(db: Database, id: string): Promise<void> {
  await updateModel(db, id, { state: "stopped", url_keys: null });
  await setUses(db, id, []);
}

export async function requireServing(db: Database, id: string): Promise<void> {
  const row = await db.selectFrom("models").select("state").where("id", "=", id).executeTakeFirst();
  if (row?.state === "serving") return;
  throw conflict(`${id} is not deployed. Bring it back with "paddock redeploy ${id}", then try again.`);
}

/** An app's calls keep a model deployed when it loses in the arena. */
export async function noteCall(db: Database, { id, calledAt }: Model): Promise<void> {
  const now = clockOf(db).latest();
  if (calledAt !== undefined && Math.abs(now - calledAt) > CALL_PRECISION_MS) {
    await flushedLater(db, (transaction) => updateModel(transaction, id, { called_at: now }));
  }
}

/** Reads stored models by their ids. */
export class Models {
  constructor(
    private readonly db: Database,
    private readonly blobs: BlobFolder,
  ) {}

  /** In any state. Undefined until it has a revision. */
  async get(id: string): Promise<Model | undefined> {
    return this.fromRow(await this.db.selectFrom("models").selectAll().where("id", "=", id).executeTakeFirst());
  }

  async serving(id: string): Promise<Model | undefined> {
    const row = await this.db.selectFrom("models").selectAll().where("id", "=", id).executeTakeFirst();
    return row?.state === "serving" ? this.fromRow(row) : undefined;
  }

  /** Those that are starting or serving. */
  async active(): Promise<Model[]> {
    const rows = await this.db.selectFrom("models").selectAll().where("state", "in", ["starting", "serving"]).execute();
    return (await Promise.all(rows.map((row) => this.fromRow(row)))).filter((model) => model !== undefined);
  }

  async fromRow(row: Selectable<Tables["models"]> | undefined): Promise<Model | undefined> {
    if (!row?.revision) return undefined;
    const { id, created_at: createdAt, called_at: calledAt } = row;
    return modelOf(
      { id, createdAt, calledAt, revision: await revisionOf(this.db, row.revision) },
      { blobs: this.blobs, urlKeys: readStored(urlKeysSchema, "models.url_keys", id, row.url_keys) },
    );
  }
}
