import { existsSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import Sqlite from "better-sqlite3";
import { Kysely, sql, SqliteDialect } from "kysely";
import { conflict, notFound, systemCode } from "../../errors/errors.js";
import { markFormat, migrate, requireKnownFormat } from "./format.js";
import type { Database, Tables } from "./schema.js";

/** A list of each length makes a statement of its own. */
const MAX_CACHED_STATEMENTS = 500;

export interface OpenDatabase {
  db: Database;
  /** Empties the write-ahead log, whose old pages may still hold a hub token that has been cleared. */
  scrub(): Promise<void>;
  /** Runs `work` while no other server does. */
  whileSweeping: <T>(work: () => Promise<T>) => Promise<T>;
  close(): Promise<void>;
}

/** SQLite's file lock, because the operating system frees it however the process ends. */
function lockFolder(folder: string): Sqlite.Database {
  const lock = new Sqlite(join(folder, "lock"), { timeout: 500 });
  try {
    lock.pragma("journal_mode = MEMORY");
    lock.exec("BEGIN EXCLUSIVE");
    return lock;
  } catch (error) {
    lock.close();
    if (systemCode(error) !== "SQLITE_BUSY") throw error;
    throw conflict(`Another paddock server is using ${folder}. Stop it, or choose another folder with --data.`);
  }
}

/** Preparing a statement takes longer than running most of them. */
function connect(sqlite: Sqlite.Database): Database {
  const statements = new Map<string, Sqlite.Statement>();
  function prepare(text: string): Sqlite.Statement {
    // A full disk has ended the transaction already, and a failed rollback would hide that cause.
    if (text === "rollback" && !sqlite.inTransaction) return prepare("select 1");
    if (statements.size > MAX_CACHED_STATEMENTS) statements.clear();
    const statement = statements.get(text) ?? sqlite.prepare(text);
    statements.set(text, statement);
    return statement;
  }
  return new Kysely<Tables>({ dialect: new SqliteDialect({ database: { prepare, close: () => sqlite.close() } }) });
}

/** An empty one in memory, for simulations. */
export async function openScratchDatabase(): Promise<Database> {
  const db = connect(new Sqlite(":memory:"));
  await migrate(db, ":memory:");
  return db;
}

/** Takes the data folder for this process alone, and brings its database up to date. `name` is the folder's in errors. */
export async function openDatabase(folder: string, name: string = folder): Promise<OpenDatabase> {
  requireKnownFormat(folder);
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  const lock = lockFolder(folder);
  const sqlite = new Sqlite(join(folder, "paddock.db"));
  const db = connect(sqlite);
  const close = async (): Promise<void> => {
    await db.destroy();
    sqlite.close();
    lock.close();
  };
  try {
    // secure_delete overwrites a hub token when it is cleared.
    for (const pragma of ["journal_mode = WAL", "synchronous = NORMAL", "foreign_keys = ON", "secure_delete = ON"]) {
      sqlite.pragma(pragma);
    }
    // The file is marked before the commit, so that it is never behind the database.
    await migrate(db, name, () => markFormat(folder));
    // With the lock held, any lease belongs to a server that is gone.
    await db.updateTable("tasks").set({ lease_until: 0 }).where("lease_until", ">", 0).execute();
    return {
      db,
      close,
      whileSweeping: (work) => work(),
      scrub: async () => void (await sql`PRAGMA wal_checkpoint(TRUNCATE)`.execute(db)),
    };
  } catch (error) {
    await close();
    throw error;
  }
}

/** A copy of a data folder's database, made in `scratch` and brought up to date there. */
export async function openSnapshot(folder: string, scratch: string): Promise<OpenDatabase> {
  requireKnownFormat(folder);
  const path = join(folder, "paddock.db");
  if (!existsSync(path)) {
    throw notFound(`${folder} holds no paddock.db. Give a data folder or a backup.`);
  }
  const original = new Sqlite(path, { readonly: true });
  try {
    original.prepare("VACUUM INTO ?").run(join(scratch, "paddock.db"));
  } finally {
    original.close();
  }
  return openDatabase(scratch, folder);
}
