import type { Database } from "../db/schema.js";
import { controlForLength, type LengthControl, type LengthTally } from "./ratings/length-control.js";
import { type Rating, Ratings } from "./ratings/ratings.js";

/** The fits of the votes at one moment. Those that only the leaderboard needs are made when it first asks. */
export class Snapshot {
  readonly ratings: Ratings;
  private rated?: Rating[];
  private controlled?: LengthControl;

  constructor(readonly tallies: readonly LengthTally[]) {
    this.ratings = new Ratings(tallies);
  }

  get table(): Rating[] {
    return (this.rated ??= this.ratings.table());
  }

  get lengthControl(): LengthControl {
    return (this.controlled ??= controlForLength(this.tallies));
  }

  /** A fit holds up the server, so a large board may trail its votes by about ten times what a fit takes. */
  get reusableMs(): number {
    const ms = this.tallies.length / 20 + this.ratings.records.size ** 3 / 2000;
    return ms < 100 ? 0 : ms;
  }
}

/** Reads the tallies, never the votes, and only when there has been a vote since. */
export class Standings {
  private last?: { snapshot: Snapshot; vote: number | null; madeAt: number };

  constructor(private readonly db: Database) {}

  async current(): Promise<Snapshot> {
    const { db, last } = this;
    if (last && performance.now() < last.madeAt + last.snapshot.reusableMs) return last.snapshot;
    const { vote } = await db
      .selectFrom("votes")
      .select((eb) => eb.fn.max<number | null>("id").as("vote"))
      .executeTakeFirstOrThrow();
    if (this.last?.vote !== vote) {
      const tallies = await db
        .selectFrom("tallies")
        .select(["a", "b", "length_step as lengthStep", "wins", "ties", "losses"])
        .execute();
      this.last = { snapshot: new Snapshot(tallies), vote, madeAt: performance.now() };
    }
    return this.last.snapshot;
  }
}
