import type { SubmissionStatus } from "../db/schema.js";
import type { Headline } from "../evaluation/results.js";

export interface Retirement {
  rule: "evidence" | "vote_budget";
  /** The rule, the counts and the evidence, in words. */
  reason: string;
  at: number;
  teardownAt: number;
}

/** What the arena knows of a submission. */
export interface Entrant extends Headline {
  id: string;
  name: string;
  owner: string;
  status: SubmissionStatus;
  createdAt: number;
  retirement?: Retirement;
  /** The stress check's median. */
  latencySeconds?: number;
  parameters?: number;
  /** Absent for a blend, and until it has been inspected. Equal settings have equal labels. */
  recipe?: { artifact: string; weights: string; settings: string };
}

/** Oldest first. With no filter, every submission there has been. */
export type Pool = (filter?: { ids?: readonly string[]; statuses?: readonly SubmissionStatus[] }) => Promise<Entrant[]>;
