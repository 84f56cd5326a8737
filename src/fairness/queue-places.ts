import { PaddockError } from "../errors/errors.js";
import type { Scope } from "../protocol/scope.js";

/**
 * Counts the requests that run or wait in a worker. One account may take every place. A full queue refuses only those
 * that hold an equal share of it already, and so it overflows for a while when others come.
 */
export class QueuePlaces {
  private readonly held = new Map<string, number>();
  private total = 0;

  constructor(
    private readonly limit: number,
    private readonly label: string,
  ) {}

  requireRoom({ account }: Scope): void {
    const own = this.held.get(account) ?? 0;
    if (this.total < this.limit || own === 0 || own < this.limit / this.held.size) return;
    throw new PaddockError(
      "overloaded",
      `${this.label} has room for ${this.limit} requests running or waiting, and your account's ${own} fill its share. Try again shortly.`,
    );
  }

  /** Returns a function that gives the place back. Call it once. */
  take({ account }: Scope): () => void {
    const count = (change: number): void => {
      const own = (this.held.get(account) ?? 0) + change;
      if (own > 0) this.held.set(account, own);
      else this.held.delete(account);
      this.total += change;
    };
    count(1);
    return () => count(-1);
  }
}
