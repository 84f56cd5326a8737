import pLimit from "p-limit";
import { z } from "zod";
import type { Database } from "../../db/schema.js";
import {
  clusteredRatio,
  clusteredShare,
  type Moments,
  proportion,
  estimateSchema,
} from "../../../statistics/estimates.js";
import { type Ratio, sumEngagement, type Sums } from "./engagement-sums.js";

/** About thirty times what a conversation takes to sum, so that callers who never stop get a thirtieth of the server. */
const REST_MS_PER_CONVERSATION = 0.2;
/** This much rest is saved up, so that a few calls in a row each get current sums. */
const SAVED_REST_MS = 20_000;

export const engagementSchema = z.object({
  users: z.number(),
  conversations: z.number(),
  replies: z.number(),
  double_thumbs_up: z.number(),
  thumbs_up: z.number(),
  thumbs_down: z.number(),
  /** From each user's first rating. */
  thumbs_up_ratio: estimateSchema.nullable(),
  retry_rate: estimateSchema.nullable(),
  conversation_length: estimateSchema.nullable(),
  repetition: estimateSchema.nullable(),
});
export type Engagement = z.infer<typeof engagementSchema>;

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

function momentsOf(sums: Sums, name: Ratio): Moments {
  const of = (moment: keyof Moments): number => sums[`${name}_${moment}`];
  return { users: of("users"), x: of("x"), y: of("y"), xx: of("xx"), xy: of("xy"), yy: of("yy") };
}

function engagementOf(sums: Sums): Engagement {
  const firstsUp = sums.double_thumbs_up_firsts + sums.thumbs_up_firsts;
  return {
    users: sums.retry_users,
    conversations: sums.conversations,
    replies: sums.retry_x,
    double_thumbs_up: sums.double_thumbs_up,
    thumbs_up: sums.thumbs_up,
    thumbs_down: sums.thumbs_down,
    thumbs_up_ratio: proportion(firstsUp, firstsUp + sums.thumbs_down_firsts),
    retry_rate: clusteredShare(momentsOf(sums, "retry")),
    conversation_length: clusteredRatio(momentsOf(sums, "length")),
    repetition: clusteredRatio(momentsOf(sums, "repetition")),
  };
}

/** Each model's results, in all its traffic or in one endpoint's. */
export class EngagementMeter {
  private readonly latest = new Map<string | undefined, { models: Map<string, Engagement>; restsUntil: number }>();
  private readonly oneAtATime = pLimit(1);

  constructor(
    private readonly db: Database,
    private readonly now: () => number = () => performance.now(),
  ) {}

  /** Current, unless they are asked for more often than the server can afford to sum them. */
  byModel(endpoint?: string): Promise<ReadonlyMap<string, Engagement>> {
    return this.oneAtATime(async () => {
      const { models: known, restsUntil = -Infinity } = this.latest.get(endpoint) ?? {};
      if (known && this.now() < restsUntil) return known;
      const sums = [...(await sumEngagement(this.db, endpoint))];
      const models = new Map(sums.map(([model, each]) => [model, engagementOf(each)]));
      const restMs = REST_MS_PER_CONVERSATION * sums.reduce((count, [, each]) => count + each.conversations, 0);
      this.latest.set(endpoint, { models, restsUntil: Math.max(restsUntil, this.now() - SAVED_REST_MS) + restMs });
      return models;
    });
  }
}
