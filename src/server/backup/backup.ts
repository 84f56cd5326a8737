// A backup is a data folder. So every later release opens it, and a data folder can be restored as one.
import { mkdtemp, readdir, rename, rm, rmdir } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { type Kysely, sql } from "kysely";
import { hashFile } from "../../blobs/digest.js";
import { artifactName, copyFolder, FolderStore, getVerified, type Store } from "../../blobs/store.js";
import { conflict, PaddockError } from "../../errors/errors.js";
import { FORMAT_FILE } from "../db/format.js";
import { openDatabase, openSnapshot } from "../db/open.js";
import type { Database, Tables } from "../db/schema.js";
import { isPostgres } from "../db/transactions.js";
import { readyArtifacts } from "../tasks/artifacts.js";
import { NUMBERED, TABLES } from "./tables.js";

const PARTIAL = ".partial";

export interface Installation {
  db: Database;
  store: Store;
}

export interface Copied {
  rows: number;
  artifacts: number;
}

/** Keeps a statement within both databases' limits on parameters. */
const ROWS_AT_ONCE = 500;

type Row = Record<string, unknown>;

async function* rowsOf(db: Database, table: keyof Tables): AsyncGenerator<Row[]> {
  const isCursor = isPostgres(db);
  if (isCursor) await sql`declare ${sql.id(`all_${table}`)} cursor for select * from ${sql.table(table)}`.execute(db);
  for (let after = 0; ;) {
    const query = isCursor
      ? sql<Row>`fetch ${sql.lit(ROWS_AT_ONCE)} from ${sql.id(`all_${table}`)}`
      : sql<Row>`select rowid as place, * from ${sql.table(table)} where rowid > ${after} order by rowid limit ${ROWS_AT_ONCE}`;
    const { rows } = await query.execute(db);
    if (rows.length === 0) return;
    after = rows.at(-1)?.place as number;
    // No server holds a lease in the copy.
    yield rows.map((row) => ({ ...row, place: undefined, lease_until: "lease_until" in row ? 0 : undefined }));
  }
}

async function requireEmpty(db: Database, where: string): Promise<void> {
  // Submissions come first, since users know them best.
  for (const table of new Set(["submissions", ...TABLES])) {
    const { rows } = await sql`select 1 from ${sql.table(table)} limit 1`.execute(db);
    if (rows.length === 0) continue;
    throw conflict(
      `${where} already holds ${table.replaceAll("_", " ")}, and was left as it is. Restore into a new one.`,
    );
  }
}

/** Both are transactions. Returns the number of rows. */
async function copyRows(from: Database, to: Database): Promise<number> {
  let count = 0;
  for (const table of TABLES) {
    for await (const rows of rowsOf(from, table)) {
      await (to as unknown as Kysely<Record<string, Row>>).insertInto(table).values(rows).execute();
      count += rows.length;
    }
  }
  for (const table of isPostgres(to) ? NUMBERED : []) {
    await sql`select setval(pg_get_serial_sequence(${table}, 'id'), max(id)) from ${sql.table(table)}`.execute(to);
  }
  return count;
}

/** Reads a data folder as it is at one moment, even while its server runs, and changes nothing in it. */
export async function withDataFolder<T>(
  folder: string,
  use: (from: Installation & { store: FolderStore }) => Promise<T>,
): Promise<T> {
  const scratch = await mkdtemp(join(tmpdir(), "paddock-"));
  try {
    const database = await openSnapshot(folder, scratch);
    return await use({ db: database.db, store: new FolderStore(folder) }).finally(() => database.close());
  } finally {
    await rm(scratch, { recursive: true, force: true });
  }
}

async function moveUp(partial: string): Promise<void> {
  const files = (await readdir(partial)).filter((name) => name !== "paddock.db");
  for (const name of [...files, "paddock.db"]) await rename(join(partial, name), join(dirname(partial), name));
  await rmdir(partial);
}

/** `folder` gets its database only when all else is there. */
export async function copyToFolder(from: Installation, folder: string): Promise<Copied> {
  const present = await readdir(folder).catch(() => undefined);
  if (present?.some((name) => name !== PARTIAL)) {
    throw conflict(`${folder} is not empty, and was left as it is. Give a new folder.`);
  }
  // One that exists may be a mounted volume, which no rename can replace or cross into.
  const partial = present ? join(folder, PARTIAL) : folder + PARTIAL;
  // The files of an earlier try are kept if they are sound.
  for (const name of [FORMAT_FILE, "paddock.db", "paddock.db-wal", "paddock.db-shm"]) {
    await rm(join(partial, name), { force: true });
  }
  const database = await openDatabase(partial);
  const copied = { rows: 0, artifacts: 0 };
  try {
    const source = from.db.transaction().setIsolationLevel("repeatable read");
    copied.rows = await source.execute((rows) => database.db.transaction().execute((to) => copyRows(rows, to)));
    for (const { id, sha256 } of await readyArtifacts(database.db)) {
      await getVerified(from.store, artifactName(id), join(partial, artifactName(id)), sha256);
      copied.artifacts++;
    }
    for (const name of [...(await from.store.list("rewards/")), ...(await from.store.list("models/"))]) {
      await getVerified(from.store, name, join(partial, name));
    }
    // With a write-ahead log, it could be read only where files can be made beside it.
    await sql`PRAGMA journal_mode = DELETE`.execute(database.db);
  } finally {
    await database.close();
  }
  await (present ? moveUp(partial) : rename(partial, folder));
  return copied;
}

/** The rows go last, and all at once, so it can be run again after any failure. */
export async function copyToCluster(from: Installation & { store: FolderStore }, to: Installation): Promise<Copied> {
  await requireEmpty(to.db, "The cluster's database");
  const artifacts = await readyArtifacts(from.db);
  for (const { id, sha256 } of artifacts) {
    const path = from.store.path(artifactName(id));
    if ((await hashFile(path).catch(() => undefined)) !== sha256) {
      throw new PaddockError(
        "corrupt_model",
        `${path} is missing or damaged. Use another backup, or tear down its models first.`,
      );
    }
    await to.store.put(artifactName(id), path);
  }
  await copyFolder(from.store, "rewards/", to.store, "rewards/");
  const rows = await to.db.transaction().execute(async (transaction) => {
    await requireEmpty(transaction, "The cluster's database");
    return copyRows(from.db, transaction);
  });
  return { rows, artifacts: artifacts.length };
}
