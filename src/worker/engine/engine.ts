import { PaddockError, toFailure } from "../../errors/errors.js";
import { mostUrgent, type Priority } from "../../protocol/turns.js";
import type { SequenceContext } from "../llama/context.js";
import { type Batch, planBatch, type PlannedRow } from "./batch-plan.js";
import { Job } from "./job.js";
import { Parking } from "./parking.js";
import type { PrefixCache } from "./prefix-cache.js";
import { Scheduler } from "./scheduler.js";
import type { Work, WorkListener } from "./work.js";

/** Lesser work joins one step in this many, so that it moves even while people keep a worker busy. */
const SHARED_STEP_INTERVAL = 16;

/** A retry needs its prompt's last token computed again, and a template may end a past turn a few tokens differently. */
const CHECKPOINT_TOKENS = 8;

/** Continuous batching over one context. Each step schedules, plans, decodes, and only then commits. */
export class Engine {
  private readonly scheduler: Scheduler;
  private readonly parking: Parking;
  private steps = 0;

  constructor(
    private readonly context: SequenceContext,
    cache: PrefixCache,
    blockCells?: number,
  ) {
    const sequences = context.limits.sequences - 1;
    this.parking = new Parking(context, cache, sequences);
    this.scheduler = new Scheduler(
      { cells: context.limits.cells, sequences, crowdTokens: context.limits.crowdTokens, blockCells },
      { admitted: (job) => this.start(job), released: (sequence) => context.remove(sequence) },
    );
  }

  /** Of the most urgent work; undefined when there is none. */
  get priority(): Priority | undefined {
    return mostUrgent([...this.scheduler.running, ...this.scheduler.waiting].map((job) => job.priority));
  }

  /** Returns a function that cancels the work. After that, the listener hears nothing. */
  add(work: Work, listener: WorkListener, priority: Priority = "request"): () => void {
    const { cells } = this.context.limits;
    const needed = work.prompt.length + Math.max(0, ...work.branches.map((branch) => branch.maxTokens));
    // It would wait for room for ever.
    if (needed > cells) throw new PaddockError("internal", `Work of ${needed} tokens reached a pool of ${cells}`);
    const job = new Job(work, listener, priority);
    this.scheduler.add(job);
    return () => this.retire(job);
  }

  /**
   * `briefly`: another process is waiting, so a prompt goes one chunk at a time.
   * `isInterrupted` abandons the batch part way, and a later step repeats it. It applies only to work that has no branches.
   */
  step(briefly = false, isInterrupted?: () => boolean): void {
    this.scheduler.schedule();
    const { rows, output } = this.plan(briefly);
    if (rows.length === 0) return;
    for (const { job, lane, position } of rows) {
      if (lane && position === job.work.prompt.length) this.context.share(job.sequence, lane.sequence);
    }
    const jobs = new Set(rows.map((row) => row.job));
    const fail = (job: Job, error: unknown): void => {
      jobs.delete(job);
      this.scheduler.remove(job);
      job.listener.failed(toFailure(error));
    };
    try {
      const mayStop = rows.every(({ job }) => job.work.branches.length === 0);
      if (!this.context.decode(rows, output, mayStop ? isInterrupted : undefined)) return;
    } catch (error) {
      for (const job of jobs) fail(job, error);
    }
    rows.forEach((row, index) => {
      try {
        if (jobs.has(row.job)) this.commit(row, index);
      } catch (error) {
        fail(row.job, error);
      }
    });
    for (const job of jobs) this.settle(job);
  }

  private plan(briefly: boolean): Batch {
    const { running } = this.scheduler;
    const first = mostUrgent(running.map((job) => job.priority));
    const urgent = running.filter((job) => job.priority === first);
    const plan = (jobs: readonly Job[]): Batch => planBatch(jobs, this.context.limits, briefly || first !== "request");
    const batch = ++this.steps % SHARED_STEP_INTERVAL === 0 ? undefined : plan(urgent);
    return batch?.rows.length ? batch : plan(running);
  }

  private start(job: Job): void {
    job.computedTokens = job.restoredTokens = this.parking.restore(job);
    const { prompt, branches } = job.work;
    const isFinal = prompt.length >= (this.context.limits.rewindTokens ?? Infinity);
    if (isFinal && branches.length > 0) job.checkpointAt = prompt.length - CHECKPOINT_TOKENS;
    if (job.admittedAt !== undefined) return;
    job.admittedAt = performance.now();
    job.cachedTokens = job.computedTokens;
    if (job.prefilled) job.prefilledAt = job.admittedAt;
  }

  private commit({ job, lane, position, wantsOutput }: PlannedRow, row: number): void {
    (lane ?? job).computedTokens++;
    if (!wantsOutput) return;
    if (lane) return lane.branch.accept(this.context.output(row));
    job.promptLogitsFrom = position + 1;
    job.work.acceptPromptLogits(position, this.context.output(row));
  }

  private settle(job: Job): void {
    if (job.computedTokens === job.checkpointAt) this.parking.park(job);
    if (!job.prefilled) return;
    const { addedAt, admittedAt = addedAt, cachedTokens } = job;
    const prefilledAt = (job.prefilledAt ??= performance.now());
    job.queued = job.queued.filter((branch) => !branch.finished);
    const finished = job.lanes.filter((lane) => lane.branch.finished);
    const isDone = job.queued.length === 0 && finished.length === job.lanes.length;
    // The answer goes out before any state is saved.
    if (isDone) {
      const decodeMs = performance.now() - prefilledAt;
      job.listener.done({ cachedTokens, queueMs: admittedAt - addedAt, prefillMs: prefilledAt - admittedAt, decodeMs });
    }
    for (const lane of finished) {
      this.parking.keepTail(job, lane);
      this.scheduler.closeLane(job, lane);
    }
    if (isDone) this.retire(job);
  }

  private retire(job: Job): void {
    this.parking.park(job);
    this.scheduler.remove(job);
  }
}
