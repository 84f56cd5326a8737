import { type Generated, sql } from "kysely";
import { PaddockError } from "../../errors/errors.js";
import type { Database } from "./schema.js";

export const LEASED_TABLES = [
  "submissions",
  "artifacts",
  "battle_queue",
  "evaluations",
  "trainings",
  "installs",
] as const;
export type LeasedTable = (typeof LEASED_TABLES)[number];

/** A row that a loop works on. All times are epoch milliseconds. */
export interface Leased {
  id: string;
  /** Null when there is nothing to do. */
  next_run_at: number | null;
  lease_until: Generated<number>;
  lease_counter: Generated<number>;
  /** Failed attempts at the current step. */
  attempts: Generated<number>;
}

export const LEASE_MS = 15_000;

/** Set these on a row to take it from whoever holds it. */
export const REVOKED = { lease_until: 0, lease_counter: sql<number>`lease_counter + 1` };

/** Names one attempt at a row's work, whichever server makes it. A retry, or a new request, changes the row's due time. */
export const attemptOf = ({ id, next_run_at }: { id: string; next_run_at: number | null }): string =>
  `${id}@${next_run_at}`;

/** The right to change one row. Each claim raises the row's counter, so an earlier owner's writes fail. */
export class Lease {
  private readonly ended = new AbortController();

  private constructor(
    private readonly db: Database,
    private readonly table: LeasedTable,
    readonly id: string,
    private readonly counter: number,
  ) {}

  /** Undefined when the row is not due, or someone else holds it. */
  static async claim(db: Database, table: LeasedTable, id: string, now: number): Promise<Lease | undefined> {
    const row = await db
      .updateTable(table)
      .set({ ...REVOKED, lease_until: now + LEASE_MS })
      .where("id", "=", id)
      .where("next_run_at", "<=", now)
      .where("lease_until", "<=", now)
      .returning("lease_counter")
      .executeTakeFirst();
    return row && new Lease(db, table, id, row.lease_counter);
  }

  /** Aborts when the lease is lost or given up. */
  get signal(): AbortSignal {
    return this.ended.signal;
  }

  abort(): void {
    this.ended.abort();
  }

  /** Runs `change` in a transaction that also renews the lease. Throws "cancelled" if the lease is no longer held. */
  write<T>(change: (transaction: Database) => Promise<T>): Promise<T> {
    return this.db.transaction().execute(async (transaction) => {
      if (!this.signal.aborted && (await this.holdUntil(transaction, Date.now() + LEASE_MS))) {
        return change(transaction);
      }
      this.abort();
      throw new PaddockError("cancelled", `The lease on ${this.id} has ended.`);
    });
  }

  /** It waits for no other transaction. */
  async renew(): Promise<void> {
    if (!this.signal.aborted && !(await this.holdUntil(this.db, Date.now() + LEASE_MS))) this.abort();
  }

  async release(): Promise<void> {
    this.abort();
    await this.holdUntil(this.db, 0);
  }

  private async holdUntil(db: Database, time: number): Promise<boolean> {
    const { numUpdatedRows } = await db
      .updateTable(this.table)
      .set({ lease_until: time })
      .where("id", "=", this.id)
      .where("lease_counter", "=", this.counter)
      .executeTakeFirst();
    return numUpdatedRows > 0n;
  }
}
