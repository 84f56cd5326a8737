// Moves the leases of six tables into `tasks`, and two logs into `task_logs`.
import { type Kysely, PostgresAdapter, sql } from "kysely";

const LEASE_COLUMNS = ["next_run_at", "lease_until", "lease_counter", "attempts"];

/** `carried` are the columns that a task takes a copy of, and `dropped` those that the table no longer needs. */
const QUEUES = [
  { table: "submissions", kind: "submission", carried: ["stage", "hub_token", "failure"], dropped: ["hub_token"] },
  { table: "artifacts", kind: "build", carried: ["hub_token", "progress"], dropped: ["hub_token", "progress"] },
  { table: "battle_queue", kind: "battle", carried: [], dropped: [] },
  { table: "evaluations", kind: "evaluation", carried: ["failure", "progress"], dropped: ["progress"] },
  { table: "trainings", kind: "training", carried: ["progress"], dropped: ["progress"] },
  { table: "installs", kind: "install", carried: ["progress"], dropped: [] },
];

async function createTables({ schema }: Kysely<unknown>): Promise<void> {
  await schema
    .createTable("tasks")
    .addColumn("kind", "text", (column) => column.notNull())
    .addColumn("subject", "text", (column) => column.notNull())
    .addColumn("stage", "text")
    .addColumn("due_at", "bigint")
    .addColumn("lease", "text")
    .addColumn("lease_until", "bigint", (column) => column.notNull().defaultTo(0))
    .addColumn("attempts", "integer", (column) => column.notNull().defaultTo(0))
    .addColumn("failure", "text")
    .addColumn("progress", "text")
    .addColumn("hub_token", "text")
    .addPrimaryKeyConstraint("tasks_key", ["kind", "subject"])
    .execute();
  await schema.createIndex("tasks_due").on("tasks").columns(["kind", "due_at"]).execute();
  await schema
    .createTable("task_logs")
    .addColumn("id", "integer", (column) => column.primaryKey().autoIncrement())
    .addColumn("kind", "text", (column) => column.notNull())
    .addColumn("subject", "text", (column) => column.notNull())
    .addColumn("created_at", "bigint", (column) => column.notNull())
    .addColumn("level", "text", (column) => column.notNull())
    .addColumn("stage", "text")
    .addColumn("entry", "text", (column) => column.notNull())
    .execute();
  await schema.createIndex("task_logs_subject").on("task_logs").columns(["kind", "subject", "id"]).execute();
}

async function moveWork(db: Kysely<unknown>): Promise<void> {
  for (const table of ["evaluations", "trainings"]) {
    await sql`update ${sql.table(table)} set state = 'queued' where state = 'running'`.execute(db);
  }
  for (const table of ["submissions", "battle_queue", "evaluations"]) {
    await db.schema.dropIndex(`${table}_next_run_at`).execute();
  }
  for (const { table, kind, carried, dropped } of QUEUES) {
    // An evaluation whose model does not serve is unfinished, and has no due time.
    const isUnfinished = table === "evaluations" ? sql`state = 'queued'` : sql`next_run_at is not null`;
    const columns = sql.join(["attempts", ...carried].map((column) => sql.ref(column)));
    await sql`insert into tasks (kind, subject, due_at, ${columns})
      select ${sql.lit(kind)}, id, next_run_at, ${columns} from ${sql.table(table)} where ${isUnfinished}`.execute(db);
    if (carried.includes("failure")) {
      await sql`update ${sql.table(table)} set failure = null where ${isUnfinished}`.execute(db);
    }
    for (const column of [...LEASE_COLUMNS, ...dropped]) await db.schema.alterTable(table).dropColumn(column).execute();
  }
  // A training's line of log cleared its progress in this way.
  await sql`update tasks set progress = null where progress = 'null'`.execute(db);
}

/** A build's lines keep their ids, because a pending submission remembers the last one that it copied. */
async function moveLogs(db: Kysely<unknown>): Promise<void> {
  await sql`insert into task_logs (id, kind, subject, created_at, level, entry)
    select id, 'build', artifact_id, ${sql.lit(Date.now())}, level, entry from build_logs`.execute(db);
  await sql`insert into task_logs (id, kind, subject, created_at, level, stage, entry)
    select id + (select coalesce(max(id), 0) from build_logs), 'submission', submission_id, created_at, level, stage, entry
    from submission_logs`.execute(db);
  if (db.getExecutor().adapter instanceof PostgresAdapter) {
    await sql`select setval(pg_get_serial_sequence('task_logs', 'id'), max(id)) from task_logs`.execute(db);
  }
  for (const table of ["build_logs", "submission_logs"]) await db.schema.dropTable(table).execute();
}

export async function moveTasks(db: Kysely<unknown>): Promise<void> {
  await createTables(db);
  await moveWork(db);
  await moveLogs(db);
}
