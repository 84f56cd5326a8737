// A made-up year of an arena, written straight into the database.
import { type RawBuilder, sql } from "kysely";
import type { Database } from "../../src/server/db/schema.js";
import { isPostgres } from "../../src/server/db/transactions.js";
import { newRevision } from "../../src/server/models/revise.js";
import { revisionDigest } from "../../src/server/models/revision.js";

/** A model meets this many that came before it and as many after. The last so many are deployed. */
export const POOL = 50;

export const idOf = (model: number): string => `m${String(model).padStart(6, "0")}_v1`;
const named = (model: string): unknown => sql.raw(`'m' || substr(cast(1000000 + ${model} as text), 2) || '_v1'`);
/** From 0 to 1, by the row's number, and the same in both databases. */
const draw = (stream: number): unknown =>
  sql.raw(`(sin(n * ${stream}.9898) * 43758.5453 - floor(sin(n * ${stream}.9898) * 43758.5453))`);
const upTo = (last: number): RawBuilder<unknown> =>
  sql`(with recursive series(n) as (select cast(0 as bigint) union all select n + 1 from series where n < ${sql.lit(last)}) select n from series) as numbers`;

const REVISION = newRevision("language", {
  ...{ artifact: "a", source: "made/up", quantization: "Q8_0", architecture: "llama", hasChatTemplate: false },
  ...{ parameters: 8e9, weightBytes: 8e9, maxContextTokens: 8192, contextTokens: 8192, kvBytesPerToken: 1 },
});

export async function fillHistory(
  db: Database,
  { submissions, votes }: { submissions: number; votes: number },
): Promise<void> {
  const [last, isDeployed] = [sql.lit(submissions - 1), sql`n >= ${sql.lit(submissions - POOL)}`];
  const statements = [
    sql`insert into submissions (id, slug, version, developer_uid, status, settings, findings, created_at)
        select ${named("n")}, 'm' || n, 1, 'admin', case when ${isDeployed} then 'deployed' else 'torndown' end, '{"model_repo":"made/up"}', '{}', n
        from ${upTo(submissions - 1)}`,
    sql`insert into revisions values (${revisionDigest(REVISION)}, ${JSON.stringify(REVISION)})`,
    sql`insert into models (id, name, alias, state, revision, claim, in_arena, created_at)
        select id, slug, slug, case when status = 'deployed' then 'serving' else 'stopped' end, ${revisionDigest(REVISION)}, 'submitted', 1, created_at from submissions`,
    sql`insert into votes (battle_id, voter, model_a, model_b, winner, chars_a, chars_b, created_at)
        select n, 'voter' || (n / 20), ${named("a")}, ${named("b")}, case when ${draw(12)} < 1 / (1 + exp((sin(b) - sin(a)) / 2)) then 'a' else 'b' end,
          50 + floor(200 * ${draw(37)}), 50 + floor(200 * ${draw(59)}), n
        from (select n, a, a + 1 + cast(floor(${draw(78)} * (case when ${last} - a < ${sql.lit(POOL)} then ${last} - a else ${sql.lit(POOL)} end)) as integer) as b
              from (select n, n * ${last} / ${sql.lit(votes)} as a from ${upTo(votes - 1)}) as firsts) as pairs`,
    sql`insert into tallies (a, b, length_step, wins, losses, last_vote)
        select model_a, model_b, round(10.0 * (chars_a - chars_b) / (chars_a + chars_b)), count(*) filter (where winner = 'a'), count(*) filter (where winner = 'b'), max(id)
        from votes group by 1, 2, 3`,
    // A verdict looks only at the voters of models that are deployed or new.
    sql`insert into voter_tallies (voter, a, b, wins, losses)
        select voter, model_a, model_b, count(*) filter (where winner = 'a'), count(*) filter (where winner = 'b')
        from votes where model_b >= ${idOf(Math.max(0, submissions - 3 * POOL))} group by 1, 2, 3`,
    sql`insert into voter_scores (model, voter, wins, losses)
        select model, voter, sum(wins), sum(losses) from (select a as model, voter, wins, losses from voter_tallies
          union all select b, voter, losses, wins from voter_tallies) as sides group by 1, 2`,
    ...(isPostgres(db) ? [sql`vacuum analyze`, sql`checkpoint`] : []),
  ];
  await db.connection().execute(async (connection) => {
    for (const statement of statements) await statement.execute(connection);
  });
}
