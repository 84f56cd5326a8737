import { setImmediate } from "node:timers/promises";
import pLimit from "p-limit";
import type { Database } from "../db/schema.js";
import { servingInArena } from "./pool.js";
import { controlForLength, type LengthControl, type LengthTally } from "./ratings/length-control.js";
import { type Rating, Ratings } from "./ratings/ratings.js";
import { rateMany } from "./ratings/sparse.js";
import type { Tally } from "./ratings/tally.js";
import { Recent } from "./recent.js";

/** SQLite holds up the server while it sums them. */
const MODELS_AT_ONCE = 20;

/** Every model's rating, on a board that is too large for `Ratings`. */
class History {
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

/** The exact fit takes time with the cube of the models. Past this many, it covers only those deployed and the newest. */
const [CROWD, WINDOW] = [256, 100];
const HISTORY_AGES = { freshMs: 30_000, usableMs: 600_000 };

/** The fits of the votes at one moment. Those that only the leaderboard needs are made when it first asks. */
export class Snapshot {
  readonly ratings: Ratings;
  private rated?: Rating[];
  private controlled?: LengthControl;

  constructor(private readonly tallies: readonly LengthTally[]) {
    this.ratings = new Ratings(tallies);
  }

  get table(): Rating[] {
    return (this.rated ??= this.ratings.table());
  }

  get lengthControl(): LengthControl {
    return (this.controlled ??= controlForLength(this.tallies));
  }

  /** A fit holds up the server, so a large board may trail its votes by several times what a fit takes. */
  get reusableMs(): number {
    const ms = this.tallies.length / 20 + this.ratings.records.size ** 3 / 2000;
    return ms < 100 ? 0 : ms;
  }
}

/** On a crowded board, the models whose votes among each other steer battles and verdicts. Undefined for all. */
async function windowOf(db: Database): Promise<string[] | undefined> {
  const voted = db
    .selectFrom("models")
    .select("id")
    .where((eb) =>
      eb.or(
        (["a", "b"] as const).map((side) =>
          eb.exists(eb.selectFrom("tallies").select(side).whereRef(side, "=", "models.id")),
        ),
      ),
    );
  const newest = await voted
    .orderBy("created_at", "desc")
    .limit(CROWD + 1)
    .execute();
  if (newest.length <= CROWD) return undefined;
  const deployed = await servingInArena(db).execute();
  return [...new Set([...newest.slice(0, WINDOW), ...deployed].map(({ id }) => id))].sort();
}

/** Never reads the votes. It reads each tally once, and again only when a vote has changed it. */
export class Standings {
  private readonly tallies = new Map<string, LengthTally>();
  private readonly oneAtATime = pLimit(1);
  private readonly history: Recent<Rating[]>;
  private window?: string[];
  private lastVote = 0;
  private snapshot = new Snapshot([]);
  private reusableUntil = 0;

  constructor(private readonly db: Database) {
    const history = new History(db);
    this.history = new Recent(
      () => history.refit(),
      () => HISTORY_AGES,
    );
  }

  current(): Promise<Snapshot> {
    return this.oneAtATime(async () => {
      if (performance.now() >= this.reusableUntil) await this.refresh();
      return this.snapshot;
    });
  }

  /** Of every model that has votes, by group and best first. */
  async table(): Promise<Rating[]> {
    const snapshot = await this.current();
    return this.window ? this.history.get() : snapshot.table;
  }

  private async refresh(): Promise<void> {
    const mayBeCrowded = this.window ?? (this.lastVote === 0 || this.snapshot.ratings.records.size > CROWD);
    const window = mayBeCrowded ? await windowOf(this.db) : undefined;
    if (window?.join() !== this.window?.join()) {
      this.tallies.clear();
      [this.window, this.lastVote] = [window, 0];
    }
    const changed = await this.db
      .selectFrom("tallies")
      .select(["a", "b", "length_step as lengthStep", "wins", "ties", "losses", "last_vote"])
      .where("last_vote", ">", this.lastVote)
      .$if(window !== undefined, (query) => query.where("a", "in", window ?? []).where("b", "in", window ?? []))
      .execute();
    for (const tally of changed) {
      this.tallies.set(`${tally.a} ${tally.b} ${tally.lengthStep}`, tally);
      this.lastVote = Math.max(this.lastVote, tally.last_vote);
    }
    if (changed.length > 0) this.snapshot = new Snapshot([...this.tallies.values()]);
    if (changed.length > 0 || window) this.reusableUntil = performance.now() + this.snapshot.reusableMs;
  }
}
