// `db.transaction()` runs alone, on PostgreSQL as on SQLite. These two are for writes that must not queue behind it.
import { PostgresAdapter, sql } from "kysely";
import type { Database } from "./schema.js";

/** PostgreSQL's advisory locks. The high bits spell "padk". */
export const LOCKS = {
  transactions: 0x7061646b0001,
  votes: 0x7061646b0002,
  migration: 0x7061646b0003,
  sweep: 0x7061646b0004,
};

export const isPostgres = (db: Database): boolean => db.getExecutor().adapter instanceof PostgresAdapter;

/** Beside any other transaction. */
export function concurrently<T>(db: Database, work: (transaction: Database) => Promise<T>): Promise<T> {
  return db.transaction().setIsolationLevel("read committed").execute(work);
}

/** One at a time, so that votes are committed in the order of their ids, which readers of the tallies rely on. */
export function amongVotes<T>(db: Database, work: (transaction: Database) => Promise<T>): Promise<T> {
  return concurrently(db, async (transaction) => {
    if (isPostgres(db)) await sql`select pg_advisory_xact_lock(${LOCKS.votes})`.execute(transaction);
    return work(transaction);
  });
}
