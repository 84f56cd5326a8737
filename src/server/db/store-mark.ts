// A cluster's bucket has a `format.json` too, which ties its files to one database.
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Store } from "../../blobs/store.js";
import { conflict } from "../../errors/errors.js";
import { FORMAT_FILE, type Mark, markFormat, mismatchOf, requireKnownFormat } from "./format.js";
import { readInstallation } from "./installation.js";
import type { Database } from "./schema.js";

async function inScratch<T>(use: (folder: string) => Promise<T>): Promise<T> {
  const folder = await mkdtemp(join(tmpdir(), "paddock-"));
  return use(folder).finally(() => rm(folder, { recursive: true, force: true }));
}

export async function readStoreMark(store: Store): Promise<Mark | undefined> {
  if ((await store.size(FORMAT_FILE)) === undefined) return undefined;
  return inScratch(async (folder) => {
    await store.get(FORMAT_FILE, join(folder, FORMAT_FILE));
    return requireKnownFormat(folder, "The bucket");
  });
}

/** Call it once the database has the id. */
export function markStore(store: Store, installation: string | undefined): Promise<void> {
  return inScratch(async (folder) => {
    await markFormat(folder, installation);
    await store.put(FORMAT_FILE, join(folder, FORMAT_FILE));
  });
}

export interface StoreContents {
  mark?: Mark;
  holdsArtifacts: boolean;
}

export async function lookInto(store: Store): Promise<StoreContents> {
  const mark = await readStoreMark(store);
  return { mark, holdsArtifacts: !mark && (await store.list("artifacts/")).length > 0 };
}

/** A server on the wrong database would have no keys, and would stop every worker. */
export async function requireOwnDatabase(db: Database, contents: StoreContents, bucket: string): Promise<void> {
  const { id } = await readInstallation(db);
  // Format 7 had no id.
  const isEmpty = !id && !(await db.selectFrom("artifacts").select("id").limit(1).executeTakeFirst());
  const problem = mismatchOf(contents, { isEmpty, id });
  if (!problem) return;
  throw conflict(
    `The bucket ${bucket} holds an installation's files, and the database of DATABASE_URL ${problem}, so both were left as they are. ` +
      `Correct DATABASE_URL, or fill a new database with "paddock restore". To start afresh, give an empty bucket or prefix.`,
  );
}
