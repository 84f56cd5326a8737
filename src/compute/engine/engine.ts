import { toFailure } from "../../common/errors.js";
import type { SequenceContext } from "../llama/context.js";
import { planBatch, type PlannedRow } from "./batch-plan.js";
import { Job } from "./job.js";
import { Parking } from "./parking.js";
import type { PrefixCache } from "./prefix-cache.js";
import { Scheduler } from "./scheduler.js";
import type { Work, WorkListener } from "./work.js";

/** Continuous batching over one context. Each step schedules, plans, decodes, and only then commits. */
export class Engine {
  private readonly scheduler: Scheduler;
  private readonly parking: Parking;

  constructor(
    private readonly context: SequenceContext,
    cache: PrefixCache,
    blockCells?: number,
  ) {
    const sequences = context.limits.sequences - 1;
    this.parking = new Parking(context, cache, sequences);
    this.scheduler = new Scheduler(
      { cells: context.limits.cells, sequences, blockCells },
      { admitted: (job) => this.start(job), released: (sequence) => context.remove(sequence) },
    );
  }

  get busy(): boolean {
    return this.scheduler.running.length + this.scheduler.waiting.length > 0;
  }

  /** Returns a function that cancels the work. After that, the listener hears nothing. */
  add(work: Work, listener: WorkListener): () => void {
    const job = new Job(work, listener);
    this.scheduler.waiting.push(job);
    return () => this.retire(job);
  }

  step(): void {
    this.scheduler.schedule();
    const { rows, output } = planBatch(this.scheduler.running, this.context.limits);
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
      this.context.decode(rows, output);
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

  private start(job: Job): void {
    job.computedTokens = this.parking.restore(job);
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
