import { outranks, type Priority } from "../../protocol/compute-lock.js";
import type { SavedState } from "./prefix-cache.js";
import type { Branch, Work, WorkListener } from "./work.js";

/** A reply reserves this many cells at a time, since most end long before their limit. */
const BLOCK_CELLS = 256;
/** A request is worth waiting for when it ends within this many steps. */
const SOON_TOKENS = 64;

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

export interface PoolSize {
  cells: number;
  sequences: number;
  /** See `Tuning`. */
  maxRunningTokens?: number;
  blockCells?: number;
}

export interface SchedulerEffects {
  /** The request has a sequence, which is empty. */
  admitted(request: RequestState): void;
  released(sequence: number): void;
}

/**
 * Decides which requests and branches hold sequences and cells. It touches no tensor.
 * Older work always comes first, and evicts the youngest when it must grow, so the oldest request always advances.
 */
export class Scheduler {
  readonly waiting: RequestState[] = [];
  /** Oldest first. */
  readonly running: RequestState[] = [];
  private readonly freeSequences: number[];
  private freeCells: number;

  constructor(
    private readonly pool: PoolSize,
    private readonly effects: SchedulerEffects,
  ) {
    this.freeCells = pool.cells;
    this.freeSequences = Array.from({ length: pool.sequences }, (_, index) => pool.sequences - 1 - index);
  }

  /** Behind its equals, and before all that is less urgent. */
  add(request: RequestState): void {
    const lesser = this.waiting.findIndex(({ priority }) => outranks(request.priority, priority));
    this.waiting.splice(lesser < 0 ? this.waiting.length : lesser, 0, request);
  }

  /** Afterwards every slot has a cell for each of its tokens. */
  schedule(): void {
    for (const request of this.running) for (const slot of request.slots) this.grow(request, slot);
    const [oldest] = this.running;
    while (oldest?.slots.length === 0 && oldest.queued.length > 0 && !this.startSlot(oldest)) this.evictYoungest();
    if (!this.running.every((request) => this.startSlots(request))) return;

    for (
      let request = this.waiting[0];
      request && this.hasRoomFor(request) && !this.shouldWait(request);
      request = this.waiting[0]
    ) {
      this.running.push(this.waiting.shift() as RequestState);
      request.sequence = this.take(request.work.prompt.length);
      this.effects.admitted(request);
      if (!this.startSlots(request)) return;
    }
  }

  closeSlot(request: RequestState, slot: BranchSlot): void {
    request.slots.splice(request.slots.indexOf(slot), 1);
    this.give(slot.sequence, slot.reservedCells);
  }

  remove(request: RequestState): void {
    if (this.waiting.includes(request)) this.waiting.splice(this.waiting.indexOf(request), 1);
    if (!this.running.includes(request)) return;
    for (const slot of [...request.slots]) this.closeSlot(request, slot);
    this.running.splice(this.running.indexOf(request), 1);
    this.give(request.sequence, request.work.prompt.length);
    request.computedTokens = 0;
  }

  private cellsFor(branch: Branch): number {
    return Math.min(branch.maxTokens, branch.tokens.length + (this.pool.blockCells ?? BLOCK_CELLS));
  }

  private hasRoomFor({ work, queued: [first] }: RequestState): boolean {
    return this.freeSequences.length >= 2 && work.prompt.length + (first ? this.cellsFor(first) : 0) <= this.freeCells;
  }

  /** Where every token attends over the whole pool, a full one is slow, and a short wait gets everyone served sooner. */
  private shouldWait({ work, priority }: RequestState): boolean {
    const rivals = this.running.filter((request) => !outranks(priority, request.priority));
    const tokens = rivals.reduce((sum, request) => sum + request.work.prompt.length, work.prompt.length);
    const endsSoon = (request: RequestState): boolean =>
      request.work.branches.every(
        (branch) => branch.finished || branch.maxTokens - branch.tokens.length <= SOON_TOKENS,
      );
    return tokens > (this.pool.maxRunningTokens ?? Infinity) && rivals.some(endsSoon);
  }

  /** False when some branches must wait for a later wave. */
  private startSlots(request: RequestState): boolean {
    while (request.queued.length > 0) if (!this.startSlot(request)) return false;
    return true;
  }

  private startSlot(request: RequestState): boolean {
    const [branch] = request.queued;
    if (!branch || this.freeSequences.length === 0 || this.cellsFor(branch) > this.freeCells) return false;
    request.queued.shift();
    const reservedCells = this.cellsFor(branch);
    request.slots.push({ branch, sequence: this.take(reservedCells), reservedCells, computedTokens: 0 });
    return true;
  }

  private grow(request: RequestState, slot: BranchSlot): void {
    const missing = slot.branch.tokens.length - slot.reservedCells;
    if (missing <= 0) return;
    while (this.freeCells < missing) {
      this.evictYoungest();
      if (!request.slots.includes(slot)) return;
    }
    const extra = Math.min(this.freeCells, this.cellsFor(slot.branch) - slot.reservedCells);
    slot.reservedCells += extra;
    this.freeCells -= extra;
  }

  /** Takes the youngest slot, and its request with the last one. Their tokens are kept, and computed again later. */
  private evictYoungest(): void {
    const request = this.running.at(-1) as RequestState;
    const slot = request.slots.at(-1);
    if (slot) {
      this.closeSlot(request, slot);
      request.queued.unshift(slot.branch);
    }
    if (request.slots.length > 0) return;
    this.remove(request);
    this.waiting.unshift(request);
  }

  private take(cells: number): number {
    this.freeCells -= cells;
    return this.freeSequences.pop() as number;
  }

  private give(sequence: number, cells: number): void {
    this.freeCells += cells;
    this.freeSequences.push(sequence);
    this.effects.released(sequence);
  }
}
