import type { CreateTableBuilder, Kysely } from "kysely";

function queued(table: CreateTableBuilder<string>): CreateTableBuilder<string> {
  return table
    .addColumn("id", "text", (column) => column.primaryKey())
    .addColumn("state", "text", (column) => column.notNull())
    .addColumn("next_run_at", "bigint")
    .addColumn("lease_until", "bigint", (column) => column.notNull().defaultTo(0))
    .addColumn("lease_counter", "integer", (column) => column.notNull().defaultTo(0))
    .addColumn("attempts", "integer", (column) => column.notNull().defaultTo(0))
    .addColumn("progress", "text")
    .addColumn("result", "text")
    .addColumn("failure", "text");
}

export async function up({ schema }: Kysely<unknown>): Promise<void> {
  await queued(schema.createTable("evaluations"))
    .addColumn("model", "text", (column) => column.notNull().references("models.name"))
    .addColumn("kind", "text", (column) => column.notNull())
    .addColumn("version", "text", (column) => column.notNull())
    .addColumn("score", "double precision")
    .addColumn("steps", "text")
    .addColumn("samples", "text")
    .execute();
  for (const column of ["model", "next_run_at"]) {
    await schema.createIndex(`evaluations_${column}`).on("evaluations").column(column).execute();
  }
  await queued(schema.createTable("trainings"))
    .addColumn("request", "text", (column) => column.notNull())
    .addColumn("submission_id", "text")
    .addColumn("created_at", "bigint", (column) => column.notNull())
    .execute();
  for (const table of ["evaluation_settings", "evaluation_characters"]) {
    await schema
      .createTable(table)
      .addColumn("name", "text", (column) => column.primaryKey())
      .addColumn("value", "text", (column) => column.notNull())
      .execute();
  }
  await schema
    .createTable("auxiliary_models")
    .addColumn("purpose", "text", (column) => column.primaryKey())
    .addColumn("artifact_id", "text", (column) => column.notNull().references("artifacts.id"))
    .addColumn("definition", "text", (column) => column.notNull())
    .execute();
}
