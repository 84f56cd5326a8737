// Stores responses, and records whose text each row holds.
import { type ColumnDefinitionBuilder, type Kysely, sql } from "kysely";

const required = (column: ColumnDefinitionBuilder): ColumnDefinitionBuilder => column.notNull();

async function createTables({ schema }: Kysely<unknown>): Promise<void> {
  await schema
    .createTable("responses")
    .addColumn("id", "text", (column) => column.primaryKey().references("completions.id").onDelete("cascade"))
    .addColumn("account", "text", required)
    .addColumn("user_key", "text")
    .addColumn("endpoint", "text")
    .addColumn("previous", "text")
    .addColumn("status", "text", required)
    .addColumn("lease_until", "bigint", required)
    .addColumn("items", "text", required)
    .addColumn("chars", "integer", required)
    .addColumn("snapshot", "text", required)
    .execute();
  await schema
    .createTable("erasures")
    .addColumn("id", "integer", (column) => column.primaryKey().autoIncrement())
    .addColumn("author", "text", required)
    .addColumn("created_at", "bigint", required)
    .execute();
  await schema
    .createTable("training_authors")
    .addColumn("author", "text", required)
    .addColumn("training", "text", (column) => column.notNull().references("trainings.id").onDelete("cascade"))
    .addPrimaryKeyConstraint("training_authors_key", ["author", "training"])
    .execute();
}

export async function addErasure(db: Kysely<unknown>): Promise<void> {
  const { schema } = db;
  await createTables(db);
  for (const column of ["account", "user_key"]) {
    await schema.alterTable("generated_images").addColumn(column, "text").execute();
  }
  for (const column of ["account", "user_key", "endpoint", "previous"]) {
    await schema.createIndex(`responses_${column}`).on("responses").column(column).execute();
  }
  // What a removed endpoint left is not a later one's. Its text stays in the exports until it expires.
  await sql`update conversations set endpoint = null where endpoint is not null and not exists
    (select 1 from endpoints where name = conversations.endpoint and endpoints.created_at <= conversations.created_at)`.execute(
    db,
  );
}
