import type { Priority } from "../../protocol/compute-lock.js";
import type { SavedState } from "./prefix-cache.js";
import type { Branch, Work, WorkListener } from "./work.js";

/** A branch's place in the pool. */
export interface BranchSlot {
  readonly branch: Branch;
  readonly sequence: number;
  reservedCells: number;
  computedTokens: number;
}

/** The engine's record of one piece of work. */
export class RequestState {
  /** Holds the prompt while the request runs; each slot shares its cells. */
  sequence = -1;
  computedTokens = 0;
  slots: BranchSlot[] = [];
  /** Unfinished branches that have no slot. */
  queued: Branch[];
  /** Rises as logits are delivered, so that a request that was evicted does not deliver them again. */
  promptLogitsFrom: number;
  /** The state of finished branches, one of which the next turn will repeat. */
  readonly suffixes: SavedState[] = [];
  /** What came from the cache at its latest admission, and at its first. */
  restoredTokens = 0;
  cachedTokens = 0;
  /** See `CacheEntry`. */
  shifted = false;
  /** Where its prompt's state is also saved, for a model whose state cannot be cut back to there later. */
  checkpointAt?: number;
  readonly addedAt = performance.now();
  admittedAt?: number;
  prefilledAt?: number;

  constructor(
    readonly work: Work,
    readonly listener: WorkListener,
    readonly priority: Priority,
  ) {
    this.queued = [...work.branches];
    this.promptLogitsFrom = work.promptLogitsFrom;
  }

  get prefilled(): boolean {
    return this.computedTokens === this.work.prompt.length;
  }
}
