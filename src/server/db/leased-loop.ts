import pLimit from "p-limit";
import type { Logger } from "pino";
import { Lease, LEASE_MS, type LeasedTable } from "./leases.js";
import type { Database } from "./schema.js";

/** `wake` makes this server's own changes prompt; the poll is for expired leases. */
const POLL_MS = 2000;

export interface LoopOptions {
  db: Database;
  table: LeasedTable;
  concurrency: number;
  log: Logger;
  /** Must set the row's `next_run_at`, or it is called again at once. */
  handle(lease: Lease): Promise<void>;
}

/** Claims rows as they fall due and hands each to a handler, renewing its lease while that runs. */
export class LeasedLoop {
  private readonly active = new Map<string, { lease: Lease; done: Promise<void> }>();
  private readonly oneAtATime = pLimit(1);
  private timer?: NodeJS.Timeout;
  private stopped = false;

  constructor(private readonly options: LoopOptions) {}

  wake(): void {
    if (this.oneAtATime.pendingCount > 0) return;
    void this.oneAtATime(async () => {
      clearTimeout(this.timer);
      if (this.stopped) return;
      const delayMs = await this.claimDue().catch((error: unknown) => {
        this.options.log.error({ err: error, table: this.options.table }, "Could not claim work");
        return POLL_MS;
      });
      this.timer = setTimeout(() => this.wake(), delayMs);
    });
  }

  /** Resolves once nothing in this process works on the row. */
  async interrupt(id: string): Promise<void> {
    await this.oneAtATime(() => this.active.get(id)?.lease.abort());
    await this.active.get(id)?.done;
  }

  async stop(): Promise<void> {
    this.stopped = true;
    await this.oneAtATime(() => clearTimeout(this.timer));
    await Promise.all([...this.active.keys()].map((id) => this.interrupt(id)));
  }

  /** Returns how long to sleep. */
  private async claimDue(): Promise<number> {
    const { db, table, concurrency } = this.options;
    const now = Date.now();
    const rows = await db
      .selectFrom(table)
      .select(["id", "next_run_at"])
      .where("next_run_at", "is not", null)
      .where("lease_until", "<=", now)
      .orderBy("next_run_at")
      .limit(2 * concurrency)
      .execute();
    for (const { id, next_run_at: due } of rows) {
      if (due !== null && due > now) return Math.min(POLL_MS, due - now);
      if (this.active.size >= concurrency || this.active.has(id)) continue;
      const lease = await Lease.claim(db, table, id, now);
      if (lease) this.active.set(id, { lease, done: this.run(lease) });
    }
    return POLL_MS;
  }

  private async run(lease: Lease): Promise<void> {
    const report = (error: unknown): void => {
      if (!lease.signal.aborted) this.options.log.error({ err: error, id: lease.id }, "Could not record work");
    };
    const renewal = setInterval(() => void lease.renew().catch(report), LEASE_MS / 3);
    try {
      await this.options.handle(lease);
      await lease.release();
    } catch (error) {
      // The lease is left to expire, so that a database that cannot be written is not retried in a tight loop.
      report(error);
      lease.abort();
    } finally {
      clearInterval(renewal);
      this.active.delete(lease.id);
      this.wake();
    }
  }
}
