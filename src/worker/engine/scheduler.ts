import { outranks } from "../../protocol/turns.js";
import type { Job, Lane } from "./job.js";
import type { Branch } from "./work.js";

/** A reply reserves this many cells at a time, since most end long before their limit. */
const BLOCK_CELLS = 256;
/** A job is worth waiting for when it ends within this many steps. */
const SOON_TOKENS = 64;

export interface PoolSize {
  cells: number;
  sequences: number;
  /** See `Tuning`. */
  crowdTokens?: number;
  blockCells?: number;
}

export interface SchedulerEffects {
  /** The job has a sequence, which is empty. */
  admitted(job: Job): void;
  released(sequence: number): void;
}

/**
 * Decides which jobs and branches hold sequences and cells. It touches no tensor.
 * Older work always comes first, and evicts the youngest when it must grow, so the oldest job always advances.
 */
export class Scheduler {
  readonly waiting: Job[] = [];
  /** Oldest first. */
  readonly running: Job[] = [];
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
  add(job: Job): void {
    const lesser = this.waiting.findIndex(({ priority }) => outranks(job.priority, priority));
    this.waiting.splice(lesser < 0 ? this.waiting.length : lesser, 0, job);
  }

  /** Afterwards every lane has a cell for each of its tokens. */
  schedule(): void {
    for (const job of this.running) for (const lane of job.lanes) this.grow(job, lane);
    const [oldest] = this.running;
    while (oldest?.lanes.length === 0 && oldest.queued.length > 0 && !this.startLane(oldest)) this.evictYoungest();
    if (!this.running.every((job) => this.startLanes(job))) return;

    for (let job = this.waiting[0]; job && this.hasRoomFor(job) && !this.wouldCrowd(job); job = this.waiting[0]) {
      this.running.push(this.waiting.shift() as Job);
      job.sequence = this.take(job.work.prompt.length);
      this.effects.admitted(job);
      if (!this.startLanes(job)) return;
    }
  }

  closeLane(job: Job, lane: Lane): void {
    job.lanes.splice(job.lanes.indexOf(lane), 1);
    this.give(lane.sequence, lane.reservedCells);
  }

  remove(job: Job): void {
    if (this.waiting.includes(job)) this.waiting.splice(this.waiting.indexOf(job), 1);
    if (!this.running.includes(job)) return;
    for (const lane of [...job.lanes]) this.closeLane(job, lane);
    this.running.splice(this.running.indexOf(job), 1);
    this.give(job.sequence, job.work.prompt.length);
    job.computedTokens = 0;
  }

  private cellsFor(branch: Branch): number {
    return Math.min(branch.maxTokens, branch.tokens.length + (this.pool.blockCells ?? BLOCK_CELLS));
  }

  private hasRoomFor({ work, queued: [first] }: Job): boolean {
    return this.freeSequences.length >= 2 && work.prompt.length + (first ? this.cellsFor(first) : 0) <= this.freeCells;
  }

  /** Where every token attends over the whole pool, a full one is slow, and a short wait gets everyone served sooner. */
  private wouldCrowd({ work, priority }: Job): boolean {
    const rivals = this.running.filter((job) => !outranks(priority, job.priority));
    const tokens = rivals.reduce((sum, job) => sum + job.work.prompt.length, work.prompt.length);
    const endsSoon = (job: Job): boolean =>
      job.work.branches.every((branch) => branch.finished || branch.maxTokens - branch.tokens.length <= SOON_TOKENS);
    return tokens > (this.pool.crowdTokens ?? Infinity) && rivals.some(endsSoon);
  }

  /** False when some branches must wait for a later wave. */
  private startLanes(job: Job): boolean {
    while (job.queued.length > 0) if (!this.startLane(job)) return false;
    return true;
  }

  private startLane(job: Job): boolean {
    const [branch] = job.queued;
    if (!branch || this.freeSequences.length === 0 || this.cellsFor(branch) > this.freeCells) return false;
    job.queued.shift();
    const reservedCells = this.cellsFor(branch);
    job.lanes.push({ branch, sequence: this.take(reservedCells), reservedCells, computedTokens: 0 });
    return true;
  }

  private grow(job: Job, lane: Lane): void {
    const missing = lane.branch.tokens.length - lane.reservedCells;
    if (missing <= 0) return;
    while (this.freeCells < missing) {
      this.evictYoungest();
      if (!job.lanes.includes(lane)) return;
    }
    const extra = Math.min(this.freeCells, this.cellsFor(lane.branch) - lane.reservedCells);
    lane.reservedCells += extra;
    this.freeCells -= extra;
  }

  /** Takes the youngest lane, and its job with the last one. Their tokens are kept, and computed again later. */
  private evictYoungest(): void {
    const job = this.running.at(-1) as Job;
    const lane = job.lanes.at(-1);
    if (lane) {
      this.closeLane(job, lane);
      job.queued.unshift(lane.branch);
    }
    if (job.lanes.length > 0) return;
    this.remove(job);
    this.waiting.unshift(job);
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
