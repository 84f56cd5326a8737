// `db.transaction()` runs alone, on PostgreSQL as on SQLite. These are for writes that must not queue behind it.
// A write or a transaction resolves once it is on the disk, unless it is made with `flushedLater`.
import { PostgresAdapter, sql } from "kysely";
import type { Database } from "./schema.js";

/** PostgreSQL's advisory locks. The high bits spell "padk". */
export const LOCKS = {
  transactions: 0x7061646b0001,
  votes: 0x7061646b0002,
  migration: 0x7061646b0003,
  sweep: 0x7061646b0004,
  erasure: 0x7061646b0010,
};

export const isPostgres = (db: Database): boolean => db.getExecutor().adapter instanceof PostgresAdapter;

/** Beside any other transaction. */
export function concurrently<T>(db: Database, work: (transaction: Database) => Promise<T>): Promise<T> {
  return db.transaction().setIsolationLevel("read committed").execute(work);
}

/** PostgreSQL's statement, which the driver for SQLite understands too. */
export const FLUSH_LATER = "set local synchronous_commit = off";

/**
 * For the records of a reply, which must not wait for the disk. They are on it within a second, and before any later
 * write that does wait. It runs beside any other transaction.
 */
export function flushedLater<T>(db: Database, work: (transaction: Database) => Promise<T>): Promise<T> {
  return concurrently(db, async (transaction) => {
    await sql.raw(FLUSH_LATER).execute(transaction);
    return work(transaction);
  });
}

/** One at a time, so that votes are committed in the order of their ids, which readers of the tallies rely on. */
export function amongVotes<T>(db: Database, work: (transaction: Database) => Promise<T>): Promise<T> {
  return concurrently(db, async (transaction) => {
    if (isPostgres(db)) await sql`select pg_advisory_xact_lock(${LOCKS.votes})`.execute(transaction);
    return work(transaction);
  });
}
