import type { Kysely } from "kysely";

export async function addClock({ schema }: Kysely<unknown>): Promise<void> {
  let table = schema.createTable("clock").addColumn("id", "text", (column) => column.primaryKey());
  for (const name of ["running", "lead", "set_back", "leap", "leap_seen_at"]) {
    table = table.addColumn(name, "bigint", (column) => column.notNull());
  }
  await table.execute();
  await schema.createIndex("completions_created_at").on("completions").column("created_at").execute();
}
