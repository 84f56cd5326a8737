import type { CreateTableBuilder, Kysely } from "kysely";

function leased(table: CreateTableBuilder<string>): CreateTableBuilder<string> {
  return table
    .addColumn("id", "text", (column) => column.primaryKey())
    .addColumn("next_run_at", "bigint")
    .addColumn("lease_until", "bigint", (column) => column.notNull().defaultTo(0))
    .addColumn("lease_counter", "integer", (column) => column.notNull().defaultTo(0))
    .addColumn("attempts", "integer", (column) => column.notNull().defaultTo(0))
    .addColumn("hub_token", "text")
    .addColumn("failure", "text");
}

export async function up({ schema }: Kysely<unknown>): Promise<void> {
  await leased(schema.createTable("submissions"))
    .addColumn("slug", "text", (column) => column.notNull())
    .addColumn("version", "integer", (column) => column.notNull())
    .addColumn("developer_uid", "text", (column) => column.notNull())
    .addColumn("status", "text", (column) => column.notNull())
    .addColumn("stage", "text")
    .addColumn("stage_started_at", "bigint")
    .addColumn("settings", "text", (column) => column.notNull())
    .addColumn("findings", "text", (column) => column.notNull())
    .addColumn("created_at", "bigint", (column) => column.notNull())
    .addUniqueConstraint("submissions_version", ["slug", "version"])
    .execute();
  await schema
    .createTable("submission_logs")
    .addColumn("id", "integer", (column) => column.primaryKey().autoIncrement())
    .addColumn("submission_id", "text", (column) => column.notNull().references("submissions.id"))
    .addColumn("created_at", "bigint", (column) => column.notNull())
    .addColumn("level", "text", (column) => column.notNull())
    .addColumn("stage", "text")
    .addColumn("entry", "text", (column) => column.notNull())
    .execute();
  await leased(schema.createTable("artifacts"))
    .addColumn("state", "text", (column) => column.notNull())
    .addColumn("source_key", "text", (column) => column.notNull())
    .addColumn("inputs", "text", (column) => column.notNull())
    .addColumn("summary", "text", (column) => column.notNull())
    .addColumn("progress", "text")
    .addColumn("bytes", "bigint")
    .addColumn("sha256", "text")
    .execute();
  await schema
    .createTable("build_logs")
    .addColumn("id", "integer", (column) => column.primaryKey().autoIncrement())
    .addColumn("artifact_id", "text", (column) => column.notNull().references("artifacts.id").onDelete("cascade"))
    .addColumn("level", "text", (column) => column.notNull())
    .addColumn("entry", "text", (column) => column.notNull())
    .execute();
  await schema
    .createTable("models")
    .addColumn("name", "text", (column) => column.primaryKey())
    .addColumn("source", "text", (column) => column.notNull())
    .addColumn("alias", "text", (column) => column.notNull())
    .addColumn("state", "text", (column) => column.notNull())
    .addColumn("recipe", "text", (column) => column.notNull())
    .addColumn("created_at", "bigint", (column) => column.notNull())
    .execute();
  await schema
    .createTable("uses")
    .addColumn("model_name", "text", (column) => column.notNull().references("models.name"))
    .addColumn("artifact_id", "text", (column) => column.notNull().references("artifacts.id"))
    .addPrimaryKeyConstraint("uses_key", ["artifact_id", "model_name"])
    .execute();

  for (const [table, column] of [
    ["submissions", "next_run_at"],
    ["submission_logs", "submission_id"],
    ["build_logs", "artifact_id"],
    ["models", "state"],
  ] as const) {
    await schema.createIndex(`${table}_${column}`).on(table).column(column).execute();
  }
}
