import { z } from "zod";
import type { Database } from "../db/schema.js";
import { updateModel } from "./models.js";

/** Set from when a model leaves the arena's battles until it is given a new trial. */
export const retirementSchema = z.object({
  rule: z.enum(["evidence", "vote_budget", "withdrawn"]),
  /** The rule, the counts and the evidence, in words. */
  reason: z.string(),
  at: z.number(),
  /** Why it still serves. */
  keptBecause: z.string().optional(),
  /** Set once it no longer does. */
  teardownAt: z.number().optional(),
  /** What decides that time: a stamp of the clock, and a length. */
  grace: z.object({ from: z.number(), ms: z.number() }).optional(),
});
export type Retirement = z.infer<typeof retirementSchema>;

/** Its votes stay in the ratings. Its trial ends, since that evidence would retire it again as soon as it came back. */
export async function retireModel(db: Database, id: string, why: Pick<Retirement, "rule" | "reason">): Promise<void> {
  await updateModel(db, id, { retirement: JSON.stringify({ ...why, at: Date.now() } satisfies Retirement) });
  await db.deleteFrom("trials").where("model", "=", id).execute();
}
