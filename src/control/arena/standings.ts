import pLimit from "p-limit";
import type { Database } from "../db/schema.js";
import { controlForLength, type LengthControl, type LengthTally } from "./ratings/length-control.js";
import { type Rating, Ratings } from "./ratings/ratings.js";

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

/** Never reads the votes. It reads each tally once, and again only when a vote has changed it. */
export class Standings {
  private readonly tallies = new Map<string, LengthTally>();
  private readonly oneAtATime = pLimit(1);
  private lastVote = 0;
  private snapshot = new Snapshot([]);
  private madeAt = 0;

  constructor(private readonly db: Database) {}

  current(): Promise<Snapshot> {
    return this.oneAtATime(async () => {
      if (performance.now() < this.madeAt + this.snapshot.reusableMs) return this.snapshot;
      const changed = await this.db
        .selectFrom("tallies")
        .select(["a", "b", "length_step as lengthStep", "wins", "ties", "losses", "last_vote"])
        .where("last_vote", ">", this.lastVote)
        .execute();
      if (changed.length === 0) return this.snapshot;
      for (const tally of changed) {
        this.tallies.set(`${tally.a} ${tally.b} ${tally.lengthStep}`, tally);
        this.lastVote = Math.max(this.lastVote, tally.last_vote);
      }
      this.snapshot = new Snapshot([...this.tallies.values()]);
      this.madeAt = performance.now();
      return this.snapshot;
    });
  }
}
