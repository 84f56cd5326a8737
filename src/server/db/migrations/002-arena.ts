import type { ColumnDefinitionBuilder, CreateTableBuilder, Kysely, SchemaModule } from "kysely";

type Column = (column: ColumnDefinitionBuilder) => ColumnDefinitionBuilder;
const key: Column = (column) => column.primaryKey();
const required: Column = (column) => column.notNull();
const count: Column = (column) => column.notNull().defaultTo(0);

function scored(table: CreateTableBuilder<string>): CreateTableBuilder<string, string> {
  return table
    .addColumn("wins", "integer", count)
    .addColumn("ties", "integer", count)
    .addColumn("losses", "integer", count);
}

async function createAccounts(schema: SchemaModule): Promise<void> {
  const credential = (name: string): CreateTableBuilder<string, string> =>
    schema
      .createTable(name)
      .addColumn("id", "text", key)
      .addColumn("hash", "text", (column) => column.notNull().unique())
      .addColumn("created_at", "bigint", required)
      .addColumn("revoked_at", "bigint");
  await credential("keys")
    .addColumn("name", "text", required)
    .addColumn("role", "text", required)
    .addColumn("quota", "integer")
    .execute();
  await credential("invites").addColumn("models", "text").addColumn("expires_at", "bigint", required).execute();
}

async function createBattles(schema: SchemaModule): Promise<void> {
  const upload = (name: string): CreateTableBuilder<string, string> =>
    schema
      .createTable(name)
      .addColumn("id", "text", key)
      .addColumn("owner", "text", required)
      .addColumn("summary", "text", required)
      .addColumn("content", "text", required)
      .addColumn("shared", "integer", required)
      .addColumn("created_at", "bigint", required);
  await upload("characters").execute();
  await upload("chats").execute();
  await schema
    .createTable("battle_queue")
    .addColumn("id", "text", key)
    .addColumn("next_run_at", "bigint")
    .addColumn("lease_until", "bigint", count)
    .addColumn("lease_counter", "integer", count)
    .addColumn("attempts", "integer", count)
    .addColumn("scene", "text", required)
    .addColumn("models", "text")
    .execute();
  await schema
    .createTable("battles")
    .addColumn("id", "text", key)
    .addColumn("state", "text", required)
    .addColumn("voter", "text")
    .addColumn("prepared", "integer", required)
    .addColumn("models", "text")
    .addColumn("scene", "text", required)
    .addColumn("model_a", "text", required)
    .addColumn("model_b", "text", required)
    .addColumn("replies", "text")
    .addColumn("failure", "text")
    .addColumn("tries_a", "integer", count)
    .addColumn("tries_b", "integer", count)
    .addColumn("created_at", "bigint", required)
    .execute();
}

async function createVotes(schema: SchemaModule): Promise<void> {
  await schema
    .createTable("votes")
    .addColumn("id", "integer", (column) => column.primaryKey().autoIncrement())
    .addColumn("battle_id", "text", (column) => column.notNull().unique())
    .addColumn("voter", "text", required)
    .addColumn("model_a", "text", required)
    .addColumn("model_b", "text", required)
    .addColumn("winner", "text", required)
    .addColumn("ignored", "text")
    .addColumn("chars_a", "integer", required)
    .addColumn("chars_b", "integer", required)
    .addColumn("created_at", "bigint", required)
    .execute();
  await scored(schema.createTable("tallies"))
    .addColumn("a", "text", required)
    .addColumn("b", "text", required)
    .addColumn("length_step", "integer", required)
    .addColumn("last_vote", "integer", required)
    .addPrimaryKeyConstraint("tallies_key", ["a", "b", "length_step"])
    .execute();
  await scored(schema.createTable("trials"))
    .addColumn("model", "text", key)
    .addColumn("voters", "integer", count)
    .execute();
  await schema
    .createTable("trial_voters")
    .addColumn("model", "text", (column) => column.notNull().references("trials.model").onDelete("cascade"))
    .addColumn("voter", "text", required)
    .addPrimaryKeyConstraint("trial_voters_key", ["model", "voter"])
    .execute();
  await schema
    .createTable("arena_settings")
    .addColumn("name", "text", key)
    .addColumn("value", "text", required)
    .execute();
  await schema
    .createTable("competitions")
    .addColumn("id", "text", key)
    .addColumn("content", "text", required)
    .addColumn("created_at", "bigint", required)
    .execute();
  await schema.alterTable("submissions").addColumn("retirement", "text").execute();
}

async function createTraffic(schema: SchemaModule): Promise<void> {
  await schema
    .createTable("endpoints")
    .addColumn("name", "text", key)
    .addColumn("arms", "text", required)
    .addColumn("history", "text", required)
    .addColumn("retention_days", "double precision")
    .addColumn("created_at", "bigint", required)
    .execute();
  await schema
    .createTable("conversations")
    .addColumn("id", "text", key)
    .addColumn("account", "text", required)
    .addColumn("user_key", "text", required)
    .addColumn("endpoint", "text")
    .addColumn("model", "text", required)
    .addColumn("turns", "integer", required)
    .addColumn("messages", "integer", required)
    .addColumn("replies", "integer", required)
    .addColumn("retries", "integer", count)
    .addColumn("similarity_sum", "double precision", count)
    .addColumn("similarities", "integer", count)
    .addColumn("created_at", "bigint", required)
    .execute();
  const ofConversation = (name: string): CreateTableBuilder<string, string> =>
    schema
      .createTable(name)
      .addColumn("id", "text", key)
      .addColumn("conversation_id", "text", (column) =>
        column.notNull().references("conversations.id").onDelete("cascade"),
      )
      .addColumn("created_at", "bigint", required);
  await ofConversation("completions")
    .addColumn("position", "integer", required)
    .addColumn("retried", "integer", count)
    .addColumn("context", "text")
    .addColumn("reply", "text")
    .addColumn("comment", "text")
    .addColumn("expires_at", "bigint", required)
    .execute();
  await ofConversation("thumbs").addColumn("kind", "text", required).execute();
}

export async function up({ schema }: Kysely<unknown>): Promise<void> {
  for (const create of [createAccounts, createBattles, createVotes, createTraffic]) await create(schema);
  for (const [table, ...columns] of [
    ["submissions", "status"],
    ["battle_queue", "next_run_at"],
    ["battles", "state", "model_a", "model_b"],
    ["battles", "voter", "state"],
    ["battles", "voter", "created_at"],
    ["battles", "created_at"],
    ["votes", "voter", "model_a", "model_b"],
    ["tallies", "last_vote"],
    ["conversations", "user_key"],
    ["conversations", "endpoint"],
    ["completions", "conversation_id", "position"],
    ["completions", "expires_at"],
    ["thumbs", "conversation_id"],
  ] as const) {
    await schema
      .createIndex([table, ...columns].join("_"))
      .on(table)
      .columns(columns)
      .execute();
  }
}
