// A task's row exists while its work is unfinished. What came of the work is kept with its subject.
import type { Expression } from "kysely";
import type { z } from "zod";
import { clockOf } from "../db/clock.js";
import { readStored } from "../db/json.js";
import type { Database, StageName, TaskKind } from "../db/schema.js";
import type { Failure } from "../../errors/errors.js";
import { failureSchema } from "../http/errors.js";

/** A list of them, or a query for them. */
type Subjects = readonly string[] | Expression<unknown>;

/** The runner of a database, as those who change its tasks see it. */
export interface TaskListener {
  wake(): void;
  stop(kind: TaskKind, subject: string): Promise<void>;
}

const listeners = new WeakMap<object, TaskListener>();
/** A database shares its adapter with its transactions, and with no other database. */
const identityOf = (db: Database): object => db.getExecutor().adapter;
const wake = (db: Database): void => listeners.get(identityOf(db))?.wake();

export function listenForTasks(db: Database, listener: TaskListener): void {
  listeners.set(identityOf(db), listener);
}

const among = (subjects: Subjects): Expression<string> => subjects as Expression<string>;

/**
 * Starts a task afresh, and takes it from whoever runs it now. Call it in the transaction that changes its subject.
 * Tasks of one kind start in the order of `dueAt`.
 */
export async function enqueue(
  db: Database,
  kind: TaskKind,
  subject: string,
  options: { dueAt?: number; stage?: StageName | null; hubToken?: string | null } = {},
): Promise<void> {
  const { dueAt = clockOf(db).running(), stage = null, hubToken = null } = options;
  const fresh = {
    stage,
    due_at: dueAt,
    hub_token: hubToken,
    lease: null,
    lease_until: 0,
    attempts: 0,
    failure: null,
    progress: null,
  };
  await db
    .insertInto("tasks")
    .values({ ...fresh, kind, subject })
    .onConflict((conflict) => conflict.columns(["kind", "subject"]).doUpdateSet(fresh))
    .execute();
  wake(db);
}

/** Once this is committed, the tasks' attempts can write nothing more, on any server, and are soon aborted. */
export async function cancel(db: Database, kind: TaskKind, subjects: Subjects): Promise<void> {
  await db.deleteFrom("tasks").where("kind", "=", kind).where("subject", "in", among(subjects)).execute();
  wake(db);
}

/** Resolves once this server no longer works on a cancelled task, so that its files can go. Not for a transaction. */
export async function untilStopped(db: Database, kind: TaskKind, subject: string): Promise<void> {
  await listeners.get(identityOf(db))?.stop(kind, subject);
}

/** Puts tasks off together, so that they keep their order. */
export async function postpone(db: Database, kind: TaskKind, subjects: Subjects, delayMs: number): Promise<void> {
  await db
    .updateTable("tasks")
    .set((eb) => ({ due_at: eb("due_at", "+", delayMs) }))
    .where("kind", "=", kind)
    .where("subject", "in", among(subjects))
    .execute();
}

/** Makes those of the tasks due that wait with no end. */
export async function resume(db: Database, kind: TaskKind, subjects: Subjects): Promise<void> {
  await db
    .updateTable("tasks")
    .set({ due_at: clockOf(db).running() })
    .where("kind", "=", kind)
    .where("due_at", "is", null)
    .where("subject", "in", among(subjects))
    .execute();
  wake(db);
}

export interface TaskStatus<Progress> {
  /** A task is paused while it waits with no end. */
  state: "running" | "queued" | "paused";
  progress?: Progress;
  /** Of the first attempt that failed. */
  failure?: Failure;
}

/** The unfinished tasks of a kind, by subject. */
export async function tasksOf<Progress>(
  db: Database,
  kind: TaskKind,
  progressSchema: z.ZodType<Progress>,
  subjects?: Subjects,
): Promise<Map<string, TaskStatus<Progress>>> {
  const all = db.selectFrom("tasks").selectAll().where("kind", "=", kind);
  const rows = await (subjects ? all.where("subject", "in", among(subjects)) : all).execute();
  return new Map(
    rows.map(({ subject, due_at, lease_until, progress, failure }) => [
      subject,
      {
        state: lease_until > clockOf(db).running() ? "running" : due_at === null ? "paused" : "queued",
        progress: readStored(progressSchema, "tasks.progress", subject, progress),
        failure: readStored(failureSchema, "tasks.failure", subject, failure),
      },
    ]),
  );
}
