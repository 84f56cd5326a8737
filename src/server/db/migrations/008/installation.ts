import type { Kysely } from "kysely";

export function createInstallation({ schema }: Kysely<unknown>): Promise<void> {
  return schema
    .createTable("installation")
    .addColumn("name", "text", (column) => column.primaryKey())
    .addColumn("value", "text", (column) => column.notNull())
    .execute();
}
