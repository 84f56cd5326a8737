// The version of stored data. A folder has it in a plain file too, since SQLite cannot be read without writing beside it.
import { readFileSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Kysely } from "kysely";
import { z } from "zod";
import { conflict, rootCause, systemCode } from "../../errors/errors.js";
import { writeDurably } from "../../host/durable.js";
import { VERSION } from "../../host/version.js";
import { MIGRATIONS } from "./migrations/index.js";
import type { Database } from "./schema.js";

export const FORMAT_FILE = "format.json";

/** A format is the number of its last migration. */
const formatAfter = (migrations: readonly string[]): number =>
  Math.max(0, ...migrations.map((name) => parseInt(name, 10)));

/** The first that was released. */
const FIRST_FORMAT = 7;
export const FORMAT = formatAfter(Object.keys(MIGRATIONS));

/** Every release must keep the first two keys. `paddock` is the one that brought the folder to this format. */
const markSchema = z.object({
  format: z.int().min(1),
  paddock: z.string().regex(/^[\w.+-]{1,60}$/),
  /** The id of its database. It is written only once the database has it. */
  installation: z.string().optional(),
});
export type Mark = z.infer<typeof markSchema>;

/** Throws unless this release can open data of `format`. `release` is the one that wrote it. */
function requireReadable(where: string, format: number, release?: string): void {
  if (format >= FIRST_FORMAT && format <= FORMAT) return;
  const [writer, remedy] =
    format > FORMAT
      ? ["a newer", `up to ${FORMAT}. Upgrade paddock, or restore a backup from before the upgrade`]
      : ["an unreleased", `from ${FIRST_FORMAT}. Start with an empty one, and submit the models again`];
  throw conflict(
    `${where} was written by ${writer} paddock${release ? `, ${release},` : ""} in data format ${format}, and was left as it is. ` +
      `This is paddock ${VERSION}, which reads formats ${remedy}.`,
  );
}

/** Undefined for a new folder, and for one whose file was deleted. */
function readMark(folder: string, where: string): Mark | undefined {
  try {
    return markSchema.parse(JSON.parse(readFileSync(join(folder, FORMAT_FILE), "utf8")));
  } catch (error) {
    if (["ENOENT", "ENOTDIR"].includes(systemCode(error) ?? "")) return undefined;
    const problem = systemCode(error)
      ? `cannot be read (${rootCause(error)}). Check its permissions`
      : "names no data format. Restore it from a backup or, if no newer paddock has used the folder, delete it";
    throw conflict(`${where} was left as it is, since its ${FORMAT_FILE} ${problem}.`);
  }
}

/** It writes nothing. Call it before anything else touches the folder. `where` names the folder in an error. */
export function requireKnownFormat(folder: string, where: string = folder): Mark | undefined {
  const mark = readMark(folder, where);
  if (mark) requireReadable(where, mark.format, mark.paddock);
  return mark;
}

/** Call it with the folder's lock held. */
export async function markFormat(folder: string, installation?: string): Promise<void> {
  const before = requireKnownFormat(folder);
  if (before?.format === FORMAT && before.installation === installation) return;
  const mark: Mark = { format: FORMAT, paddock: before?.format === FORMAT ? before.paddock : VERSION, installation };
  await writeDurably(join(folder, FORMAT_FILE), (partial) => writeFile(partial, `${JSON.stringify(mark)}\n`));
}

/** What is wrong with a database that is not the one that goes with its files, in words. */
export function mismatchOf(
  files: { mark?: Mark; holdsArtifacts: boolean },
  database: { isEmpty: boolean; id?: string },
): string | undefined {
  if (database.isEmpty) return files.mark || files.holdsArtifacts ? "is empty" : undefined;
  const expected = files.mark?.installation;
  return expected !== undefined && expected !== database.id ? "is not the one that was there" : undefined;
}

/** Every release looks here for migrations that it does not know. */
export const HISTORY = "kysely_migration";

/** `formatBefore` is 0 for a database that was empty. If it throws, the database stays as it was. */
export type BeforeCommit = (transaction: Database, formatBefore: number) => Promise<void>;

/**
 * Brings the database up to date in one transaction, or refuses it untouched. `where` names it in an error.
 * Kysely's own migrator is not used, since it demands the code of every migration in the history.
 */
export async function migrate(db: Database, where: string, beforeCommit?: BeforeCommit): Promise<void> {
  await db.transaction().execute(async (transaction) => {
    const history = transaction as unknown as Kysely<{ [HISTORY]: { name: string; timestamp: string } }>;
    await history.schema
      .createTable(HISTORY)
      .ifNotExists()
      .addColumn("name", "varchar(255)", (column) => column.notNull().primaryKey())
      .addColumn("timestamp", "varchar(255)", (column) => column.notNull())
      .execute();
    const applied = await history.selectFrom(HISTORY).select("name").execute();
    const format = formatAfter(applied.map(({ name }) => name));
    if (applied.length > 0) requireReadable(where, format);
    for (const [name, run] of Object.entries(MIGRATIONS)) {
      if (formatAfter([name]) <= format) continue;
      await run(transaction as unknown as Kysely<unknown>);
      await history.insertInto(HISTORY).values({ name, timestamp: new Date().toISOString() }).execute();
    }
    await beforeCommit?.(transaction, format);
  });
}
