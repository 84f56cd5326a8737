import type { Kysely } from "kysely";

export async function up({ schema }: Kysely<unknown>): Promise<void> {
  await schema.alterTable("submissions").addColumn("url_key", "text").execute();
  await schema
    .createTable("generated_images")
    .addColumn("name", "text", (column) => column.primaryKey())
    .addColumn("base64", "text", (column) => column.notNull())
    .addColumn("expires_at", "bigint", (column) => column.notNull())
    .execute();
  await schema.createIndex("generated_images_by_expiry").on("generated_images").column("expires_at").execute();
}
