import { PaddockError, toFailure } from "../../errors/errors.js";
import { mostUrgent, type Priority } from "../../protocol/compute-lock.js";
import type { SequenceContext } from "../llama/context.js";
import { type Batch, planBatch, type PlannedRow } from "./batch-plan.js";
import type { PrefixCache } from "./prefix-cache.js";
import { RequestState, Scheduler } from "./scheduler.js";
import { Swapper } from "./swapper.js";
import type { Work, WorkListener } from "./work.js";

/** Lesser work joins one step in this many, so that it moves even while people keep a worker busy. */
const SHARED_STEP_INTERVAL = 16;

/** A retry needs its prompt's last token computed again, and a template may end a past turn a few tokens differently. */
const CHECKPOINT_TOKENS = 8;

/** Continuous batching over one context. Each step schedules, plans, decodes, and only then commits. */
export class Engine {
  private readonly scheduler: Scheduler;
  private readonly swapper: Swapper;
  private steps = 0;

  constructor(
    private readonly context: SequenceContext,
    cache: PrefixCache,
    blockCells?: number,
  ) {
    const sequences = context.limits.sequences - 1;
    this.swapper = new Swapper(context, cache, sequences);
    this.scheduler = new Scheduler(
      { cells: context.limits.cells, sequences, maxRunningTokens: context.limits.maxRunningTokens, blockCells },
      { admitted: (request) => this.start(request), released: (sequence) => context.remove(sequence) },
    );
  }

  /** Of the most urgent work; undefined when there is none. */
  get priority(): Priority | undefined {
    return mostUrgent([...this.scheduler.running, ...this.scheduler.waiting].map((request) => request.priority));
  }

  /** Returns a function that cancels the work. After that, the listener hears nothing. */
  add(work: Work, listener: WorkListener, priority: Priority = "request"): () => void {
    const { cells } = this.context.limits;
    const needed = work.prompt.length + Math.max(0, ...work.branches.map((branch) => branch.maxTokens));
    // It would wait for room for ever.
    if (needed > cells) throw new PaddockError("internal", `Work of ${needed} tokens reached a pool of ${cells}`);
    const request = new RequestState(work, listener, priority);
    this.scheduler.add(request);
    return () => this.retire(request);
  }

  /**
   * `briefly`: another process is waiting, so a prompt goes one chunk at a time.
   * `isInterrupted` abandons the batch part way, and a later step repeats it. It applies only to work that has no branches.
   */
  step(briefly = false, isInterrupted?: () => boolean): void {
    this.scheduler.schedule();
    const { rows, output } = this.plan(briefly);
    if (rows.length === 0) return;
    for (const { request, slot, position } of rows) {
      if (slot && position === request.work.prompt.length) this.context.share(request.sequence, slot.sequence);
    }
    const requests = new Set(rows.map((row) => row.request));
    const fail = (request: RequestState, error: unknown): void => {
      requests.delete(request);
      this.scheduler.remove(request);
      request.listener.failed(toFailure(error));
    };
    try {
      const mayStop = rows.every(({ request }) => request.work.branches.length === 0);
      if (!this.context.decode(rows, output, mayStop ? isInterrupted : undefined)) return;
    } catch (error) {
      for (const request of requests) fail(request, error);
    }
    rows.forEach((row, index) => {
      try {
        if (requests.has(row.request)) this.commit(row, index);
      } catch (error) {
        fail(row.request, error);
      }
    });
    for (const request of requests) this.settle(request);
  }

  private plan(briefly: boolean): Batch {
    const { running } = this.scheduler;
    const first = mostUrgent(running.map((request) => request.priority));
    const urgent = running.filter((request) => request.priority === first);
    const plan = (requests: readonly RequestState[]): Batch =>
      planBatch(requests, this.context.limits, briefly || first !== "request");
    const batch = ++this.steps % SHARED_STEP_INTERVAL === 0 ? undefined : plan(urgent);
    return batch?.rows.length ? batch : plan(running);
  }

  private start(request: RequestState): void {
    request.computedTokens = request.restoredTokens = this.swapper.swapIn(request);
    const { prompt, branches } = request.work;
    const isFinal = prompt.length >= (this.context.limits.rewindTokens ?? Infinity);
    if (isFinal && branches.length > 0) request.checkpointAt = prompt.length - CHECKPOINT_TOKENS;
    if (request.admittedAt !== undefined) return;
    request.admittedAt = performance.now();
    request.cachedTokens = request.computedTokens;
    if (request.prefilled) request.prefilledAt = request.admittedAt;
  }

  private commit({ request, slot, position, wantsOutput }: PlannedRow, row: number): void {
    (slot ?? request).computedTokens++;
    if (!wantsOutput) return;
    if (slot) return slot.branch.accept(this.context.output(row));
    request.promptLogitsFrom = position + 1;
    request.work.acceptPromptLogits(position, this.context.output(row));
  }

  private settle(request: RequestState): void {
    if (request.computedTokens === request.checkpointAt) this.swapper.swapOut(request);
    if (!request.prefilled) return;
    const { addedAt, admittedAt = addedAt, cachedTokens } = request;
    const prefilledAt = (request.prefilledAt ??= performance.now());
    request.queued = request.queued.filter((branch) => !branch.finished);
    const finished = request.slots.filter((slot) => slot.branch.finished);
    const isDone = request.queued.length === 0 && finished.length === request.slots.length;
    // The answer goes out before any state is saved.
    if (isDone) {
      const decodeMs = performance.now() - prefilledAt;
      request.listener.done({
        cachedTokens,
        queueMs: admittedAt - addedAt,
        prefillMs: prefilledAt - admittedAt,
        decodeMs,
      });
    }
    for (const slot of finished) {
      this.swapper.saveSuffix(request, slot);
      this.scheduler.closeSlot(request, slot);
    }
    if (isDone) this.retire(request);
  }

  private retire(request: RequestState): void {
    this.swapper.swapOut(request);
    this.scheduler.remove(request);
  }
}
