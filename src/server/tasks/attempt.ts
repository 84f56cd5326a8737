import { randomUUID } from "node:crypto";
import type { Selectable, Updateable } from "kysely";
import { PaddockError } from "../../errors/errors.js";
import type { LogLevel } from "../../protocol/job.js";
import { clockOf } from "../db/clock.js";
import type { Database, Tables } from "../db/schema.js";
import { appendLog } from "./log.js";

export const LEASE_MS = 15_000;
const PROGRESS_INTERVAL_MS = 250;
/** How long other tasks wait behind one that hears nothing from outside. */
export const PATIENCE_MS = 5000;

type TaskRow = Selectable<Tables["tasks"]>;

/** The same on whichever server makes the attempt. A retry, or a new request, changes the due time. */
const nameOf = ({ subject, due_at }: Pick<TaskRow, "subject" | "due_at">): string => `${subject}@${due_at}`;

/** The names of the attempts that may have a job now. */
export async function attemptsWithJobs(db: Database): Promise<string[]> {
  const rows = db.selectFrom("tasks").select(["subject", "due_at"]).where("kind", "in", ["build", "training"]);
  return (await rows.execute()).map(nameOf);
}

/** One run of a task. It holds the task's lease, and each of its writes fails once it no longer does. */
export class Attempt {
  private readonly ended = new AbortController();
  private readonly steppedAside = new AbortController();
  private progressTimer?: NodeJS.Timeout;
  private patienceTimer?: NodeJS.Timeout;

  /** `task` is the row as it was claimed, with this attempt's own changes. */
  private constructor(
    private readonly db: Database,
    readonly task: TaskRow,
  ) {}

  /** Undefined when the task is not due, or someone else holds it. `transaction` is one of `db`. */
  static async claim(
    db: Database,
    { kind, subject }: Pick<TaskRow, "kind" | "subject">,
    now: number = clockOf(db).running(),
    transaction: Database = db,
  ): Promise<Attempt | undefined> {
    const task = await transaction
      .updateTable("tasks")
      .set({ lease: randomUUID(), lease_until: now + LEASE_MS })
      .where((eb) => eb.and({ kind, subject }))
      .where("due_at", "<=", now)
      .where("lease_until", "<=", now)
      .returningAll()
      .executeTakeFirst();
    return task && new Attempt(db, task);
  }

  get subject(): string {
    return this.task.subject;
  }

  get name(): string {
    return nameOf(this.task);
  }

  /** Aborts when the lease is lost or given up. */
  get signal(): AbortSignal {
    return this.ended.signal;
  }

  /** Aborts when the attempt gives up its place to the next task. It runs on, and keeps its lease. */
  get aside(): AbortSignal {
    return this.steppedAside.signal;
  }

  /** For work that waits on another server. If that takes `patienceMs` with no report, the attempt steps aside. */
  async outside<T>(work: () => Promise<T>, patienceMs: number = PATIENCE_MS): Promise<T> {
    const timer = (this.patienceTimer = setTimeout(() => this.steppedAside.abort(), patienceMs));
    try {
      return await work();
    } finally {
      clearTimeout(timer);
      this.patienceTimer = undefined;
    }
  }

  abort(): void {
    clearTimeout(this.progressTimer);
    this.ended.abort();
  }

  /** Runs `change` in a transaction that also renews the lease. Throws "cancelled" if the lease is no longer held. */
  write<T>(change: (transaction: Database) => Promise<T>): Promise<T> {
    return this.db.transaction().execute(async (transaction) => {
      if (await this.renew(transaction)) return change(transaction);
      throw new PaddockError("cancelled", `The lease on ${this.subject} has ended.`);
    });
  }

  log(level: LogLevel, entry: string): Promise<void> {
    const { kind, subject, stage } = this.task;
    return this.write((transaction) => appendLog(transaction, kind, subject, { level, stage, entry }));
  }

  /** It may be called at any rate. A report that cannot be stored, as on a full disk, does not fail the work. */
  report(progress: object): void {
    this.task.progress = JSON.stringify(progress);
    this.patienceTimer?.refresh();
    if (!this.progressTimer) this.storeProgress();
  }

  /** Saves a finished step of long work with `commit`. The next step gets attempts of its own. */
  async advance(progress: object, commit: (transaction: Database) => Promise<unknown>): Promise<void> {
    const changes = { progress: JSON.stringify(progress), attempts: 0, failure: null };
    await this.write((transaction) => this.update(transaction, changes).then(() => commit(transaction)));
    Object.assign(this.task, changes);
  }

  /** Whether the lease is still held. Outside a transaction, it waits for no other. */
  async renew(db: Database = this.db): Promise<boolean> {
    if (!this.signal.aborted && !(await this.update(db, { lease_until: clockOf(db).running() + LEASE_MS }))) {
      this.abort();
    }
    return !this.signal.aborted;
  }

  async release(): Promise<void> {
    this.abort();
    await this.update(this.db, { lease: null, lease_until: 0 });
  }

  /** Changes the task's row, if the lease is still held. */
  async update(db: Database, changes: Updateable<Tables["tasks"]>): Promise<boolean> {
    const { kind, subject, lease } = this.task;
    const own = db.updateTable("tasks").where((eb) => eb.and({ kind, subject, lease }));
    return (await own.set(changes).executeTakeFirst()).numUpdatedRows > 0n;
  }

  private storeProgress(): void {
    if (this.signal.aborted) return;
    const { progress } = this.task;
    this.update(this.db, { progress }).catch(() => undefined);
    this.progressTimer = setTimeout(() => {
      this.progressTimer = undefined;
      if (this.task.progress !== progress) this.storeProgress();
    }, PROGRESS_INTERVAL_MS);
  }
}
