// What is asked of a data folder before anything in it is changed.
import { accessSync, constants, existsSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import Sqlite from "better-sqlite3";
import { isOwnEntry } from "../../../blobs/layout.js";
import { conflict, systemCode } from "../../../errors/errors.js";
import { FORMAT_FILE, HISTORY, mismatchOf, requireKnownFormat } from "../format.js";
import { explained, RESTORE } from "./errors.js";

export const [DATABASE_FILE, LOCK_FILE] = ["paddock.db", "lock"];
/** With those that SQLite keeps beside it, which take its mode when they are made. */
export const DATABASE_FILES = ["", "-wal", "-shm", "-journal"].map((suffix) => DATABASE_FILE + suffix);
/** Where a restore into a folder that exists puts its files, until it has them all. */
export const PARTIAL = ".partial";

/** Runs `read` on a connection that leaves the files as they are. */
export function peek<T>(path: string, read: (sqlite: Sqlite.Database) => T): T {
  let sqlite: Sqlite.Database | undefined;
  try {
    // One that may write would fold a log into the database as it closes. One that may not would leave an empty log.
    sqlite = new Sqlite(path, { fileMustExist: true, readonly: existsSync(`${path}-wal`) });
    return read(sqlite);
  } catch (error) {
    throw explained(error, path);
  } finally {
    sqlite?.close();
  }
}

function identityOf(sqlite: Sqlite.Database): { isEmpty: boolean; isForeign: boolean; id?: string } {
  const tables = sqlite.prepare("select name from sqlite_master where type = 'table'").pluck().all();
  const id = tables.includes("installation")
    ? (sqlite.prepare("select value ->> '$' from installation where name = 'id'").pluck().get() as string | undefined)
    : undefined;
  return { isEmpty: tables.length === 0, isForeign: tables.length > 0 && !tables.includes(HISTORY), id };
}

const holds = (folder: string, part: "artifacts" | "rewards"): boolean =>
  statSync(join(folder, part), { throwIfNoEntry: false })?.isDirectory() === true &&
  readdirSync(join(folder, part)).some((name) => isOwnEntry(part, name));

/** Throws unless the folder is new, or has the database that goes with its files. Returns whether it has one. */
export function requireIntact(folder: string, where: string = folder): boolean {
  const [mark, path] = [requireKnownFormat(folder, where), join(folder, DATABASE_FILE)];
  const exists = existsSync(path);
  if (!exists && existsSync(join(folder, PARTIAL, DATABASE_FILE))) {
    throw conflict(`${where} holds a backup or a restore that was cut short, and was left as it is. Run that again.`);
  }
  // SQLite deletes the log of an empty file as it opens it, and that log may be all that is left.
  const found = exists && statSync(path).size > 0 ? peek(path, identityOf) : { isEmpty: true, isForeign: false };
  const holdsArtifacts = found.isEmpty && (holds(folder, "artifacts") || holds(folder, "rewards"));
  const problem = found.isForeign ? "is not paddock's" : mismatchOf({ mark, holdsArtifacts }, found);
  if (!problem) return !found.isEmpty;
  const otherwise =
    found.isEmpty || found.isForeign
      ? "To start with no records and no keys, give --data an empty folder"
      : `To use this one all the same, delete ${FORMAT_FILE}`;
  throw conflict(
    `${join(where, DATABASE_FILE)} ${exists ? problem : "is missing"}, so the folder was left as it is. ` +
      `${RESTORE}, or put the file back. ${otherwise}.`,
  );
}

/** SQLite would open a read-only file without complaint, and make its log read-only too. */
export function requireWritable(folder: string): void {
  for (const path of ["", LOCK_FILE, ...DATABASE_FILES].map((name) => join(folder, name))) {
    try {
      accessSync(path, constants.R_OK | constants.W_OK);
    } catch (error) {
      if (systemCode(error) !== "ENOENT") throw explained(error, path === folder ? join(folder, DATABASE_FILE) : path);
    }
  }
}
