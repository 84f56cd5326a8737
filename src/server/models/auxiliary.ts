import type { BlobFolder } from "../../blobs/folder.js";
import type { Database, Tables } from "../db/schema.js";
import type { WorkerSpec } from "../runtime/runtime.js";
import { type Loadable, workerSpec } from "./recipe.js";

type Purpose = Tables["auxiliary_models"]["purpose"];

/** Whoever owns the purpose adds what else it needs to know. */
export interface Auxiliary {
  model: Loadable;
}

export const auxiliaryWorker = ({ model }: Auxiliary, blobs: BlobFolder): WorkerSpec =>
  workerSpec(model, "reward", blobs);

export async function auxiliariesOf<Definition extends Auxiliary>(
  db: Database,
  purpose: Purpose,
): Promise<Definition[]> {
  const rows = await db.selectFrom("auxiliary_models").select("definition").where("purpose", "=", purpose).execute();
  return rows.map((row) => JSON.parse(row.definition) as Definition);
}

/** Its artifact must have a row. The one that it replaces is left to the collector. */
export async function setAuxiliary(db: Database, purpose: Purpose, definition: Auxiliary): Promise<void> {
  const values = { artifact_id: definition.model.artifact, definition: JSON.stringify(definition) };
  await db
    .insertInto("auxiliary_models")
    .values({ ...values, purpose })
    .onConflict((conflict) => conflict.column("purpose").doUpdateSet(values))
    .execute();
}
