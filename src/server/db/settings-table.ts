import type { Database } from "./schema.js";

type SettingsTable = "arena_settings" | "evaluation_settings" | "evaluation_characters" | "galleries";

/** A table of names and JSON values, as an object. */
export async function readValues(db: Database, table: SettingsTable): Promise<Record<string, unknown>> {
  const rows = await db.selectFrom(table).selectAll().orderBy("name").execute();
  return Object.fromEntries(rows.map(({ name, value }) => [name, JSON.parse(value) as unknown]));
}

export async function writeValues(db: Database, table: SettingsTable, values: object): Promise<void> {
  const rows = Object.entries(values).map(([name, value]) => ({ name, value: JSON.stringify(value) }));
  if (rows.length === 0) return;
  await db
    .insertInto(table)
    .values(rows)
    .onConflict((conflict) => conflict.column("name").doUpdateSet((eb) => ({ value: eb.ref("excluded.value") })))
    .execute();
}
