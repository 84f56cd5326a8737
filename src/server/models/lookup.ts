import type { Model } from "./models.js";

/** Turns the names in a request into submissions, or throws an error that says why it cannot. */
export interface Lookup {
  /** For the arena and for endpoints, which need settings that cannot change. */
  servingSubmission(name: string): Promise<Model>;
  /** The submissions' own ids, each once. */
  idsOf(names: readonly string[]): Promise<string[]>;
  /** The same, for a list that battles are to be drawn from. */
  rivalsIn(names: readonly string[] | null | undefined): Promise<string[] | undefined>;
}
