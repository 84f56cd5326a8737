import { setImmediate as yieldToRequests } from "node:timers/promises";
import { type RawBuilder, sql } from "kysely";
import type { Moments } from "../../../statistics/estimates.js";
import type { Database } from "../../db/schema.js";

/** Chai's paper leaves out longer conversations, since a few would swamp the mean. */
const MAX_COUNTED_MESSAGES = 100;
/** SQLite holds up the server while it sums them, which takes a few milliseconds for this many. */
const CONVERSATIONS_AT_ONCE = 1000;

const when = (condition: string, value = "1"): string => `case when ${condition} then ${value} else 0 end`;
const isShort = `messages <= ${MAX_COUNTED_MESSAGES}`;

const THUMBS = ["double_thumbs_up", "thumbs_up", "thumbs_down"] as const;
type Thumb = (typeof THUMBS)[number];

/** What one conversation adds to each ratio's numerator and denominator. */
const RATIOS = {
  retry: { y: "retries", x: "replies" },
  length: { y: when(isShort, "turns"), x: when(isShort) },
  repetition: { y: when("similarities > 0", "similarity_sum / similarities"), x: when("similarities > 0") },
};
export type Ratio = keyof typeof RATIOS;
/** `_firsts` counts only each user's first thumb. */
type ThumbSum = `${Thumb}${"" | "_firsts"}`;
export type Sums = Record<"conversations" | `${Ratio}_${keyof Moments}` | ThumbSum, number>;

const listed = (columns: (name: string, ratio: (typeof RATIOS)[Ratio]) => string[]): RawBuilder<unknown> =>
  sql.raw(
    Object.entries(RATIOS)
      .flatMap(([name, ratio]) => columns(name, ratio))
      .join(", "),
  );
const USER_SUMS = listed((name, { x, y }) => [`sum(${x}) as ${name}_x`, `sum(${y}) as ${name}_y`]);
const MODEL_SUMS = listed((name) => {
  const [x, y] = [`${name}_x`, `${name}_y`];
  const terms = { users: when(`${x} > 0`), x, y, xx: `${x} * ${x}`, xy: `${x} * ${y}`, yy: `${y} * ${y}` };
  return Object.entries(terms).map(([moment, term]) => `sum(${term}) as ${name}_${moment}`);
});
const THUMB_SUMS = sql.raw(
  THUMBS.flatMap((kind) => [
    `sum(${when(`kind = '${kind}'`)}) as ${kind}`,
    `sum(${when(`kind = '${kind}' and nth = 1`)}) as ${kind}_firsts`,
  ]).join(", "),
);
const NO_THUMBS = Object.fromEntries(THUMBS.flatMap((kind) => [kind, `${kind}_firsts`]).map((name) => [name, 0]));

/** Conditions that share out the conversations. Each user's stay together, so the parts' sums add up. */
async function* parts(db: Database, endpoint: string | undefined): AsyncGenerator<RawBuilder<unknown>> {
  const userPastOnePart = async (condition: RawBuilder<unknown>): Promise<string | undefined> => {
    const query = sql<{ user_key: string }>`
      select user_key from conversations where ${condition} limit 1 offset ${CONVERSATIONS_AT_ONCE}`;
    return (await query.execute(db)).rows[0]?.user_key;
  };
  const whole = endpoint === undefined ? sql`true` : sql`endpoint = ${endpoint}`;
  if ((await userPastOnePart(whole)) === undefined) {
    yield whole;
    return;
  }
  // An expression keeps SQLite from the endpoint's index, by which every part would read all of its rows.
  const scope = endpoint === undefined ? whole : sql`endpoint || '' = ${endpoint}`;
  for (let after: string | undefined = ""; after !== undefined;) {
    const last = await userPastOnePart(sql`user_key > ${after} order by user_key`);
    yield sql`${scope} and user_key > ${after} ${last === undefined ? sql`` : sql`and user_key <= ${last}`}`;
    after = last;
    await yieldToRequests();
  }
}

/** By model, over all conversations or one endpoint's. */
export async function sumEngagement(db: Database, endpoint: string | undefined): Promise<Map<string, Sums>> {
  const totals = new Map<string, Record<string, number>>();
  for await (const part of parts(db, endpoint)) {
    const conversations = await sql<{ model: string }>`
      select model, sum(conversations) as conversations, ${MODEL_SUMS}
      from (select model, count(*) as conversations, ${USER_SUMS} from conversations where ${part} group by model, user_key) as users
      group by model`.execute(db);
    // A cross join makes SQLite start from the part's conversations.
    const thumbs = await sql<{ model: string }>`
      select model, ${THUMB_SUMS}
      from (
        select model, kind, row_number() over (partition by model, user_key order by thumbs.created_at, thumbs.id) as nth
        from conversations cross join thumbs where conversations.id = thumbs.conversation_id and ${part}
      ) as ordered
      group by model`.execute(db);
    for (const { model } of conversations.rows) if (!totals.has(model)) totals.set(model, { ...NO_THUMBS });
    for (const { model, ...sums } of [...conversations.rows, ...thumbs.rows]) {
      const total = totals.get(model) ?? {};
      for (const [name, sum] of Object.entries<number>(sums)) total[name] = (total[name] ?? 0) + sum;
    }
  }
  return totals as Map<string, Sums>;
}
