// What a database records of the installation that it belongs to.
import { randomUUID } from "node:crypto";
import { z } from "zod";
import type { Database } from "./schema.js";
import { readFields, writeValues } from "./settings-table.js";

const installationSchema = z.object({
  /** `format.json` has it too, which ties the files to this database. */
  id: z.string(),
  /** The models folders that it has served, the latest first. One inside the data folder is relative to that. */
  models_folders: z.array(z.object({ path: z.string(), has_existed: z.boolean() })),
  config_file: z.string().nullable(),
});
export type InstallationRecord = Partial<z.infer<typeof installationSchema>>;

export const readInstallation = (db: Database): Promise<InstallationRecord> =>
  readFields(db, "installation", installationSchema);

export const writeInstallation = (db: Database, changes: InstallationRecord): Promise<void> =>
  writeValues(db, "installation", changes);

/** The first call draws it. Call it in a transaction. */
export async function installationId(db: Database): Promise<string> {
  const { id: known } = await readInstallation(db);
  const id = known ?? randomUUID();
  if (!known) await writeInstallation(db, { id });
  return id;
}
