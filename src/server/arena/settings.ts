import { z } from "zod";
import { LIMITS } from "../../input/limits.js";
import { integerIn, numberIn } from "../../input/validation.js";
import type { Database } from "../db/schema.js";
import { readFields, writeValues } from "../db/settings-table.js";

export const MAX_RETENTION_DAYS = 3650;

export const arenaSettingsSchema = z.strictObject({
  auto_retire: z.boolean(),
  alpha: numberIn(0.000001, 0.5),
  tolerated_deficit: numberIn(0, 400),
  top_k: integerIn(1, 1000),
  min_pool: integerIn(1, 1000),
  min_voters: integerIn(1, 1000),
  baseline: z.string().max(1000).nullable(),
  vote_budget: integerIn(1, 1e9).nullable(),
  grace_hours: numberIn(0, 24 * 365),
  uniform_share: numberIn(0, 1),
  max_reply_tokens: integerIn(1, LIMITS.tokens),
  votes_per_voter_and_pair: integerIn(1, 1e9),
  battles_per_voter_and_day: integerIn(1, 1e9),
  retention_days: numberIn(0.001, MAX_RETENTION_DAYS),
});
export const settingsChangeSchema = arenaSettingsSchema.partial();

/** `docs/arena.md` says what each means. */
export type ArenaSettings = z.infer<typeof arenaSettingsSchema>;

export const DEFAULT_SETTINGS: Readonly<ArenaSettings> = {
  auto_retire: true,
  alpha: 0.05,
  tolerated_deficit: 0,
  top_k: 3,
  min_pool: 2,
  min_voters: 3,
  baseline: null,
  vote_budget: null,
  grace_hours: 24,
  uniform_share: 0.2,
  max_reply_tokens: 1024,
  votes_per_voter_and_pair: 200,
  battles_per_voter_and_day: 1000,
  retention_days: 180,
};

export async function readSettings(db: Database): Promise<ArenaSettings> {
  return { ...DEFAULT_SETTINGS, ...(await readFields(db, "arena_settings", arenaSettingsSchema)) };
}

export async function changeSettings(db: Database, changes: Partial<ArenaSettings>): Promise<ArenaSettings> {
  await writeValues(db, "arena_settings", changes);
  return readSettings(db);
}
