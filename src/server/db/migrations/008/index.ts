import type { Kysely } from "kysely";
import { upgradeModels } from "./models.js";
import { moveTasks } from "./tasks.js";

/** One file a part. They run in this order, in one transaction. */
const PARTS: ((db: Kysely<unknown>) => Promise<void>)[] = [moveTasks, upgradeModels];

export async function upgradeToFormat8(db: Kysely<unknown>): Promise<void> {
  for (const part of PARTS) await part(db);
}
