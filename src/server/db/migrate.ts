import type { Kysely } from "kysely";
import { formatAfter, requireReadable } from "./format.js";
import { MIGRATIONS } from "./migrations/index.js";
import type { Database } from "./schema.js";

/** Every release looks here for migrations that it does not know. */
const HISTORY = "kysely_migration";

/**
 * Brings the database up to date in one transaction, or refuses it untouched. `where` names it in an error.
 * Kysely's own migrator is not used, since it demands the code of every migration in the history.
 */
export async function migrate(db: Database, where: string, beforeCommit?: () => void): Promise<void> {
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
    beforeCommit?.();
  });
}
