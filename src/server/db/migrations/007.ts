// The schema of the first released format.
import type { ColumnDataType, ColumnDefinitionBuilder, CreateTableBuilder, Kysely } from "kysely";

type Column = [type: ColumnDataType, build?: (column: ColumnDefinitionBuilder) => ColumnDefinitionBuilder];

const key: Column = ["text", (column) => column.primaryKey()];
const serial: Column = ["integer", (column) => column.primaryKey().autoIncrement()];
const unique: Column = ["text", (column) => column.notNull().unique()];
const text: Column = ["text", (column) => column.notNull()];
const integer: Column = ["integer", (column) => column.notNull()];
const time: Column = ["bigint", (column) => column.notNull()];
const optionalText: Column = ["text"];
const optionalTime: Column = ["bigint"];
const fromZero = (type: ColumnDataType): Column => [type, (column) => column.notNull().defaultTo(0)];
const count = fromZero("integer");
const refersTo = (target: string): Column => ["text", (column) => column.notNull().references(target)];
const belongsTo = (target: string): Column => [
  "text",
  (column) => column.notNull().references(target).onDelete("cascade"),
];

const leased = {
  id: key,
  next_run_at: optionalTime,
  lease_until: fromZero("bigint"),
  lease_counter: count,
  attempts: count,
};
const queued = { ...leased, state: text, progress: optionalText, failure: optionalText };
const credential = { id: key, hash: unique, created_at: time, revoked_at: optionalTime };
const upload = { id: key, owner: text, summary: text, content: text, shared: integer, created_at: time };
const scored = { wins: count, ties: count, losses: count };
const setting = { name: key, value: text };
const ofConversation = { id: key, conversation_id: belongsTo("conversations.id"), created_at: time };

/** A table comes after those that it refers to. */
const TABLES: Record<string, Record<string, Column>> = {
  submissions: {
    ...leased,
    hub_token: optionalText,
    failure: optionalText,
    slug: text,
    version: integer,
    developer_uid: text,
    status: text,
    stage: optionalText,
    stage_started_at: optionalTime,
    settings: text,
    findings: text,
    created_at: time,
    retirement: optionalText,
    url_key: optionalText,
  },
  submission_logs: {
    id: serial,
    submission_id: refersTo("submissions.id"),
    created_at: time,
    level: text,
    stage: optionalText,
    entry: text,
  },
  artifacts: {
    ...queued,
    hub_token: optionalText,
    source_key: text,
    inputs: text,
    summary: text,
    bytes: ["bigint"],
    sha256: optionalText,
    measured: optionalText,
  },
  build_logs: { id: serial, artifact_id: belongsTo("artifacts.id"), level: text, entry: text },
  models: { name: key, source: text, alias: text, state: text, recipe: text, created_at: time },
  uses: { model_name: refersTo("models.name"), artifact_id: refersTo("artifacts.id") },
  keys: { ...credential, name: text, role: text, quota: ["integer"] },
  invites: { ...credential, models: optionalText, expires_at: time },
  characters: upload,
  chats: upload,
  battle_queue: { ...leased, scene: text, models: optionalText },
  battles: {
    id: key,
    state: text,
    voter: optionalText,
    prepared: integer,
    models: optionalText,
    scene: text,
    model_a: text,
    model_b: text,
    replies: optionalText,
    failure: optionalText,
    tries_a: count,
    tries_b: count,
    created_at: time,
  },
  votes: {
    id: serial,
    battle_id: unique,
    voter: text,
    model_a: text,
    model_b: text,
    winner: text,
    ignored: optionalText,
    chars_a: integer,
    chars_b: integer,
    created_at: time,
  },
  tallies: { ...scored, a: text, b: text, length_step: integer, last_vote: integer },
  trials: { ...scored, model: key, voters: count },
  trial_voters: { model: belongsTo("trials.model"), voter: text },
  arena_settings: setting,
  competitions: { id: key, content: text, created_at: time },
  endpoints: { name: key, arms: text, history: text, retention_days: ["double precision"], created_at: time },
  conversations: {
    id: key,
    account: text,
    user_key: text,
    endpoint: optionalText,
    model: text,
    turns: integer,
    messages: integer,
    replies: integer,
    retries: count,
    similarity_sum: fromZero("double precision"),
    similarities: count,
    created_at: time,
  },
  completions: {
    ...ofConversation,
    position: integer,
    retried: count,
    context: optionalText,
    reply: optionalText,
    comment: optionalText,
    expires_at: time,
  },
  thumbs: { ...ofConversation, kind: text },
  evaluations: {
    ...queued,
    result: optionalText,
    model: refersTo("models.name"),
    kind: text,
    version: text,
    score: ["double precision"],
    steps: optionalText,
    samples: optionalText,
  },
  trainings: { ...queued, result: optionalText, request: text, submission_id: optionalText, created_at: time },
  evaluation_settings: setting,
  evaluation_characters: setting,
  auxiliary_models: { purpose: key, artifact_id: refersTo("artifacts.id"), definition: text },
  installs: { ...queued, request: text, created_at: time },
  galleries: setting,
  generated_images: { name: key, base64: text, expires_at: time },
  cluster_secrets: setting,
};

const COMPOUND_KEYS: Record<string, string[]> = {
  uses: ["artifact_id", "model_name"],
  tallies: ["a", "b", "length_step"],
  trial_voters: ["model", "voter"],
};

/** Each is a table and its columns, and is named by joining them. */
const INDEXES = [
  ["submissions", "next_run_at"],
  ["submissions", "status"],
  ["submission_logs", "submission_id"],
  ["build_logs", "artifact_id"],
  ["models", "state"],
  ["battle_queue", "next_run_at"],
  ["battles", "state", "model_a", "model_b"],
  ["battles", "voter", "state"],
  ["battles", "voter", "created_at"],
  ["battles", "created_at"],
  ["votes", "voter", "model_a", "model_b"],
  ["tallies", "last_vote"],
  ["tallies", "b"],
  ["conversations", "user_key"],
  ["conversations", "endpoint"],
  ["completions", "conversation_id", "position"],
  ["completions", "expires_at"],
  ["thumbs", "conversation_id"],
  ["evaluations", "model"],
  ["evaluations", "next_run_at"],
] as const;

export async function createFormat7({ schema }: Kysely<unknown>): Promise<void> {
  for (const [name, columns] of Object.entries(TABLES)) {
    let table: CreateTableBuilder<string, string> = schema.createTable(name);
    for (const [column, [type, build]] of Object.entries(columns)) table = table.addColumn(column, type, build);
    if (COMPOUND_KEYS[name]) table = table.addPrimaryKeyConstraint(`${name}_key`, COMPOUND_KEYS[name]);
    if (name === "submissions") table = table.addUniqueConstraint("submissions_version", ["slug", "version"]);
    await table.execute();
  }
  for (const [table, ...columns] of INDEXES) {
    const name = [table, ...columns].join("_");
    await schema.createIndex(name).on(table).columns(columns).execute();
  }
  await schema.createIndex("generated_images_by_expiry").on("generated_images").column("expires_at").execute();
}
