import pLimit from "p-limit";
import type { Logger } from "pino";
import { clockOf } from "../db/clock.js";
import type { OpenDatabase } from "../db/open.js";
import { type Database, TASK_KINDS, type TaskKind } from "../db/schema.js";
import { Attempt, LEASE_MS } from "./attempt.js";
import { type OutcomeOptions, runAttempt, type TaskHandler } from "./outcome.js";
import { listenForTasks } from "./queue.js";

/** This server's own changes wake it. The poll is for those of other servers, and for expired leases. */
const POLL_MS = 2000;
/** For each kind. An attempt that has stepped aside holds little but a connection. */
const MAX_ASIDE = 64;

export interface RunnerOptions extends OutcomeOptions {
  database: Pick<OpenDatabase, "db" | "scrub">;
  log: Logger;
  kinds: Record<TaskKind, { handler: TaskHandler; concurrency: number }>;
}

/** Claims tasks as they fall due and hands each to its handler, renewing its lease while that runs. */
export class TaskRunner {
  private readonly running = new Map<Attempt, Promise<void>>();
  private readonly oneAtATime = pLimit(1);
  private timer?: NodeJS.Timeout;
  private isWaking = false;
  private isClosed = false;

  /** It starts at once. */
  constructor(private readonly options: RunnerOptions) {
    listenForTasks(options.database.db, {
      wake: () => this.wake(),
      stop: (kind, subject) => this.stop(({ task }) => task.kind === kind && task.subject === subject),
    });
    this.wake();
  }

  async close(): Promise<void> {
    this.isClosed = true;
    await this.stop(() => true);
    clearTimeout(this.timer);
  }

  private async stop(isMeant: (attempt: Attempt) => boolean): Promise<void> {
    const meant = await this.oneAtATime(() => [...this.running].filter(([attempt]) => isMeant(attempt)));
    for (const [attempt] of meant) attempt.abort();
    await Promise.all(meant.map(([, done]) => done));
  }

  private wake(): void {
    if (this.isWaking) return;
    this.isWaking = true;
    void this.oneAtATime(async () => {
      this.isWaking = false;
      clearTimeout(this.timer);
      if (this.isClosed) return;
      const clock = clockOf(this.options.database.db);
      let nextAt = clock.running() + POLL_MS;
      try {
        // Transactions run alone, so this one sees what the one that woke it has committed.
        const claimed = await this.options.database.db.transaction().execute(async (transaction) => {
          await this.abortCancelled(transaction);
          const attempts: Attempt[] = [];
          for (const kind of TASK_KINDS) nextAt = Math.min(nextAt, await this.claimDue(transaction, kind, attempts));
          return attempts;
        });
        for (const attempt of claimed) this.running.set(attempt, this.run(attempt));
      } catch (error) {
        this.options.log.error({ err: error }, "Could not claim work");
      }
      this.timer = setTimeout(() => this.wake(), Math.max(0, nextAt - clock.running()));
    });
  }

  private async abortCancelled(transaction: Database): Promise<void> {
    for (const attempt of this.running.keys()) {
      const { kind, subject, lease } = attempt.task;
      const leases = transaction.selectFrom("tasks").select("lease");
      const row = await leases.where("kind", "=", kind).where("subject", "=", subject).executeTakeFirst();
      if (row?.lease !== lease) attempt.abort();
    }
  }

  /** Adds to `claimed`, and returns when the next task of the kind is due. */
  private async claimDue(transaction: Database, kind: TaskKind, claimed: Attempt[]): Promise<number> {
    const { database, kinds } = this.options;
    const attempts = [...this.running.keys()].filter(({ task }) => task.kind === kind);
    const busy = attempts.map(({ subject }) => subject);
    const places = kinds[kind].concurrency + Math.min(MAX_ASIDE, attempts.filter(({ aside }) => aside.aborted).length);
    const [free, now] = [places - busy.length, clockOf(transaction).running()];
    if (free <= 0) return Infinity;
    const tasks = await transaction
      .selectFrom("tasks")
      .select(["kind", "subject", "due_at"])
      .where("kind", "=", kind)
      .where("due_at", "is not", null)
      .where("lease_until", "<=", now)
      .where("subject", "not in", busy)
      .orderBy("due_at")
      .limit(free)
      .execute();
    for (const task of tasks) {
      if (task.due_at !== null && task.due_at > now) return task.due_at;
      const attempt = await Attempt.claim(database.db, task, now, transaction);
      if (attempt) claimed.push(attempt);
    }
    return Infinity;
  }

  private async run(attempt: Attempt): Promise<void> {
    const { database, kinds, log } = this.options;
    const { kind, subject, hub_token } = attempt.task;
    const report = (error: unknown): void => log.error({ err: error, kind, subject }, "Could not record work");
    const renewal = setInterval(() => void attempt.renew().catch(report), LEASE_MS / 3);
    attempt.aside.addEventListener("abort", () => this.wake());
    try {
      await runAttempt(kinds[kind].handler, attempt, this.options);
      if (hub_token) await database.scrub();
    } catch (error) {
      report(error);
    }
    attempt.abort();
    clearInterval(renewal);
    this.running.delete(attempt);
    this.wake();
  }
}
