import { type Kysely, Migrator } from "kysely";
import { formatAfter, newerData } from "./format.js";
import { MIGRATIONS } from "./migrations/index.js";
import type { Database } from "./schema.js";

/** `where` names the database in an error. One from a newer release is refused untouched. */
export async function migrate(db: Database, where: string): Promise<void> {
  const tables = await db.introspection.getTables({ withInternalKyselyTables: true });
  const history = db as unknown as Kysely<{ kysely_migration: { name: string } }>;
  const isMigrated = tables.some(({ name }) => name === "kysely_migration");
  const applied = isMigrated ? await history.selectFrom("kysely_migration").select("name").execute() : [];
  const names = applied.map(({ name }) => name);
  if (names.some((name) => !(name in MIGRATIONS))) throw newerData(where, formatAfter(names));
  const { error } = await new Migrator({
    db,
    provider: { getMigrations: () => Promise.resolve(MIGRATIONS) },
  }).migrateToLatest();
  if (error) throw error as Error;
}
