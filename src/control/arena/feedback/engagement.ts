import { type RawBuilder, sql } from "kysely";
import type { Database } from "../../db/schema.js";
import {
  clusteredRatio,
  clusteredShare,
  type Estimate,
  type Moments,
  proportion,
} from "../../../common/statistics/estimates.js";

/** Chai's paper leaves out longer conversations, since a few would swamp the mean. */
const MAX_COUNTED_MESSAGES = 100;

export interface Engagement {
  users: number;
  conversations: number;
  replies: number;
  double_thumbs_up: number;
  thumbs_up: number;
  thumbs_down: number;
  /** From each user's first rating. */
  thumbs_up_ratio: Estimate | null;
  retry_rate: Estimate | null;
  conversation_length: Estimate | null;
  repetition: Estimate | null;
}

export const NO_ENGAGEMENT: Readonly<Engagement> = {
  users: 0,
  conversations: 0,
  replies: 0,
  double_thumbs_up: 0,
  thumbs_up: 0,
  thumbs_down: 0,
  thumbs_up_ratio: null,
  retry_rate: null,
  conversation_length: null,
  repetition: null,
};

const when = (condition: string, value = "1"): string => `case when ${condition} then ${value} else 0 end`;
const isShort = `messages <= ${MAX_COUNTED_MESSAGES}`;

/** What one conversation adds to each ratio's numerator and denominator. */
const RATIOS = {
  retry: { y: "retries", x: "replies" },
  length: { y: when(isShort, "turns"), x: when(isShort) },
  repetition: { y: when("similarities > 0", "similarity_sum / similarities"), x: when("similarities > 0") },
};
type Ratio = keyof typeof RATIOS;
type Sums = { model: string; conversations: number } & Record<`${Ratio}_${keyof Moments}`, number>;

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

function momentsOf(sums: Sums, name: Ratio): Moments {
  const of = (moment: keyof Moments): number => sums[`${name}_${moment}`];
  return { users: of("users"), x: of("x"), y: of("y"), xx: of("xx"), xy: of("xy"), yy: of("yy") };
}

async function measure(db: Database, endpoint: string | undefined): Promise<Map<string, Engagement>> {
  const scope = endpoint === undefined ? sql`` : sql`where endpoint = ${endpoint}`;
  const sums = await sql<Sums>`
    select model, sum(conversations) as conversations, ${MODEL_SUMS}
    from (select model, count(*) as conversations, ${USER_SUMS} from conversations ${scope} group by model, user_key) as users
    group by model`.execute(db);
  const thumbs = await sql<{ model: string; kind: string; total: number; firsts: number }>`
    select model, kind, count(*) as total, sum(case when nth = 1 then 1 else 0 end) as firsts
    from (
      select model, kind, row_number() over (partition by model, user_key order by thumbs.created_at, thumbs.id) as nth
      from thumbs join conversations on conversations.id = thumbs.conversation_id ${scope}
    ) as ordered
    group by model, kind`.execute(db);
  const counts = new Map(thumbs.rows.map((row) => [`${row.kind} ${row.model}`, row]));
  return new Map(
    sums.rows.map((row) => {
      const of = (kind: string): { total: number; firsts: number } =>
        counts.get(`${kind} ${row.model}`) ?? { total: 0, firsts: 0 };
      const [double, up, down] = [of("double_thumbs_up"), of("thumbs_up"), of("thumbs_down")];
      const engagement: Engagement = {
        users: row.retry_users,
        conversations: row.conversations,
        replies: row.retry_x,
        double_thumbs_up: double.total,
        thumbs_up: up.total,
        thumbs_down: down.total,
        thumbs_up_ratio: proportion(double.firsts + up.firsts, double.firsts + up.firsts + down.firsts),
        retry_rate: clusteredShare(momentsOf(row, "retry")),
        conversation_length: clusteredRatio(momentsOf(row, "length")),
        repetition: clusteredRatio(momentsOf(row, "repetition")),
      };
      return [row.model, engagement];
    }),
  );
}

/** Each model's results, in all its traffic or in one endpoint's. */
export class EngagementMeter {
  private readonly recent = new Map<string | undefined, { models: Map<string, Engagement>; until: number }>();

  constructor(private readonly db: Database) {}

  /** The sums hold up the server, so those of over 10,000 conversations are reused for about ten times what they take. */
  async byModel(endpoint?: string): Promise<ReadonlyMap<string, Engagement>> {
    const recent = this.recent.get(endpoint);
    if (recent && performance.now() < recent.until) return recent.models;
    const models = await measure(this.db, endpoint);
    const conversations = [...models.values()].reduce((sum, each) => sum + each.conversations, 0);
    if (conversations > 10_000) this.recent.set(endpoint, { models, until: performance.now() + conversations / 25 });
    return models;
  }
}
