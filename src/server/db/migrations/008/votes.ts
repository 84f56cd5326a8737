import { type Kysely, sql } from "kysely";

/**
 * These models now reply otherwise than they did in battles, so their votes move to `ID@earlier`, and their trials and
 * evaluations start again. Returns those that had a battle or a vote.
 */
export async function moveVotes(
  db: Kysely<Record<string, Record<string, unknown>>>,
  ids: readonly string[],
): Promise<string[]> {
  await sql`create temporary table changed (id text primary key)`.execute(db);
  for (const id of ids) await db.insertInto("changed").values({ id }).execute();
  const isChanged = (column: string): ReturnType<typeof sql> => sql`${sql.ref(column)} in (select id from changed)`;
  const moved = (column: string): ReturnType<typeof sql> =>
    sql`case when ${isChanged(column)} then ${sql.ref(column)} || '@earlier' else ${sql.ref(column)} end`;
  const { rows } = await sql<{ id: string }>`
    select id from changed where id in (select model_a from votes union select model_b from votes
      union select model_a from battles union select model_b from battles union select a from tallies union select b from tallies)`.execute(
    db,
  );

  const statements = [
    ...["votes", "battles"].map(
      (table) => sql`update ${sql.table(table)} set model_a = ${moved("model_a")}, model_b = ${moved("model_b")}
        where ${isChanged("model_a")} or ${isChanged("model_b")}`,
    ),
    sql`update tallies set a = ${moved("a")}, b = ${moved("b")} where ${isChanged("a")} or ${isChanged("b")}`,
    // A tally's first model sorts before its second, and the suffix can change that order.
    sql`update tallies set a = b, b = a, wins = losses, losses = wins, length_step = -length_step where a > b`,
    sql`delete from trials where ${isChanged("model")}`,
    sql`update evaluations set version = '' where ${isChanged("model")}`,
    sql`drop table changed`,
  ];
  for (const statement of statements) await statement.execute(db);
  return rows.map(({ id }) => id);
}
