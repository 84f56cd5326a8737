import { type Kysely, sql } from "kysely";
import { PaddockError } from "../../errors/errors.js";
import type { Database, Tables } from "../db/schema.js";
import { isPostgres } from "../db/transactions.js";

/** Each comes after those that it refers to. The type sees to it that none is forgotten. */
const IS_COPIED: Record<keyof Tables, boolean> = {
  ...{ tasks: true, task_logs: true, submissions: true, artifacts: true, revisions: true, models: true, uses: true },
  ...{ keys: true, invites: true, characters: true, chats: true, battle_queue: true, battles: true, votes: true },
  ...{ tallies: true, trials: true, trial_voters: true, arena_settings: true, competitions: true, endpoints: true },
  ...{ conversations: true, completions: true, thumbs: true, evaluations: true, trainings: true },
  ...{
    evaluation_settings: true,
    evaluation_characters: true,
    installs: true,
    galleries: true,
  },
  ...{ generated_images: false, cluster_secrets: false },
};
const TABLES = (Object.keys(IS_COPIED) as (keyof Tables)[]).filter((table) => IS_COPIED[table]);
const NUMBERED = ["task_logs", "votes"];
/** Keeps a statement within both databases' limits on parameters. */
const ROWS_AT_ONCE = 500;

type Row = Record<string, unknown>;

async function* rowsOf(db: Database, table: keyof Tables): AsyncGenerator<Row[]> {
  const isCursor = isPostgres(db);
  if (isCursor) await sql`declare ${sql.id(`all_${table}`)} cursor for select * from ${sql.table(table)}`.execute(db);
  for (let after = 0; ;) {
    const query = isCursor
      ? sql<Row>`fetch ${sql.lit(ROWS_AT_ONCE)} from ${sql.id(`all_${table}`)}`
      : sql<Row>`select rowid as place, * from ${sql.table(table)} where rowid > ${after} order by rowid limit ${ROWS_AT_ONCE}`;
    const { rows } = await query.execute(db);
    if (rows.length === 0) return;
    after = rows.at(-1)?.place as number;
    // No server holds a lease in the copy.
    yield rows.map((row) => ({ ...row, place: undefined, lease_until: "lease_until" in row ? 0 : undefined }));
  }
}

export async function requireEmpty(db: Database, where: string): Promise<void> {
  for (const table of TABLES) {
    if (
      !(await db
        .selectFrom(table)
        .select(sql`1`.as("one"))
        .limit(1)
        .executeTakeFirst())
    ) {
      continue;
    }
    throw new PaddockError(
      "conflict",
      `${where} already holds ${table.replaceAll("_", " ")}, and was left as it is. Restore into a new one.`,
    );
  }
}

/** Both are transactions. Returns the number of rows. */
export async function copyRows(from: Database, to: Database): Promise<number> {
  let count = 0;
  for (const table of TABLES) {
    for await (const rows of rowsOf(from, table)) {
      await (to as unknown as Kysely<Record<string, Row>>).insertInto(table).values(rows).execute();
      count += rows.length;
    }
  }
  for (const table of isPostgres(to) ? NUMBERED : []) {
    await sql`select setval(pg_get_serial_sequence(${table}, 'id'), max(id)) from ${sql.table(table)}`.execute(to);
  }
  return count;
}
