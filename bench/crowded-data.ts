import { sql } from "kysely";
import { openDatabase } from "../src/server/db/open.js";
import { seeded } from "./arena-world.js";

const ROWS_AT_ONCE = 1000;
/** The rest have no votes, as most of a long history would. */
const RATED = 200;

export const crowdedId = (index: number): string => `made-up-model-${index}_v1`;

/** Fills a data folder with made-up submissions that are torn down. The first has a long log. */
export async function fillDataFolder(
  folder: string,
  { submissions, logLines }: { submissions: number; logLines: number },
): Promise<void> {
  const database = await openDatabase(folder);
  const { db } = database;
  const random = seeded(1);
  async function insert<Row>(
    count: number,
    row: (index: number) => Row,
    write: (rows: Row[]) => Promise<unknown>,
  ): Promise<void> {
    for (let from = 0; from < count; from += ROWS_AT_ONCE) {
      await write(Array.from({ length: Math.min(ROWS_AT_ONCE, count - from) }, (_, index) => row(from + index)));
    }
  }
  await insert(
    submissions,
    (index) => ({
      id: crowdedId(index),
      slug: `made-up-model-${index}`,
      version: 1,
      developer_uid: "admin",
      status: "torndown" as const,
      settings: JSON.stringify({ model_repo: `made-up/model-${index}` }),
      findings: JSON.stringify({
        stressCheck: { requests: 5, failed: 0, meanSeconds: 1, percentiles: { 50: 3 * random() } },
      }),
      created_at: index,
    }),
    (rows) => db.insertInto("submissions").values(rows).execute(),
  );
  await sql`insert into models (id, name, alias, state, in_arena, created_at)
    select id, slug, slug, 'stopped', 1, created_at from submissions`.execute(db);
  await insert(
    Math.min(RATED, submissions) - 1,
    (index) => ({
      a: crowdedId(0),
      b: crowdedId(index + 1),
      length_step: 0,
      last_vote: 1,
      wins: Math.ceil(90 * random()),
      losses: 40,
    }),
    (rows) => db.insertInto("tallies").values(rows).execute(),
  );
  await insert(
    logLines,
    (index) => ({
      kind: "submission" as const,
      subject: crowdedId(0),
      created_at: index,
      level: "INFO" as const,
      entry: `Line ${index + 1}.${" More words.".repeat(index % 20)}`,
    }),
    (rows) => db.insertInto("task_logs").values(rows).execute(),
  );
  await database.close();
}
