import { setImmediate } from "node:timers/promises";
import type { Database } from "../db/schema.js";
import type { Rating } from "./ratings/ratings.js";
import { rateMany } from "./ratings/sparse.js";
import type { Tally } from "./ratings/tally.js";

/** SQLite holds up the server while it sums them. */
const MODELS_AT_ONCE = 20;

/** Every model's rating, on a board that is too large for `Ratings`. */
export class History {
  /** By the first of each pair. */
  private readonly pairs = new Map<string, Tally[]>();
  private lastVote = 0;
  private table: Rating[] = [];

  constructor(private readonly db: Database) {}

  /** Reads what has changed, and fits it all. One call at a time. */
  async refit(): Promise<Rating[]> {
    const changed = await this.db
      .selectFrom("tallies")
      .select(({ fn }) => ["a", fn.max("last_vote").as("newest")])
      .where("last_vote", ">", this.lastVote)
      .groupBy("a")
      .execute();
    if (changed.length === 0) return this.table;
    for (let start = 0; start < changed.length; start += MODELS_AT_ONCE) {
      const models = changed.slice(start, start + MODELS_AT_ONCE).map(({ a }) => a);
      const rows = await this.db
        .selectFrom("tallies")
        .select(["a", "b"])
        .select(({ fn }) => (["wins", "ties", "losses"] as const).map((column) => fn.sum<number>(column).as(column)))
        .where("a", "in", models)
        .groupBy(["a", "b"])
        .execute();
      for (const model of models) this.pairs.set(model, []);
      for (const row of rows) this.pairs.get(row.a)?.push(row);
      await setImmediate();
    }
    this.lastVote = changed.reduce((last, { newest }) => Math.max(last, newest), 0);
    return (this.table = await rateMany([...this.pairs.values()].flat()));
  }
}
