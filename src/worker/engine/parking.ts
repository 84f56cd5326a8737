import type { SequenceContext } from "../llama/context.js";
import type { Job, Lane } from "./job.js";
import type { PrefixCache } from "./prefix-cache.js";

/** Moves KV state between the pool and the prefix cache. */
export class Parking {
  constructor(
    private readonly context: SequenceContext,
    private readonly cache: PrefixCache,
    /** Kept from the scheduler: loading replaces a sequence, so a tail is loaded here and then shared. */
    private readonly scratchSequence: number,
  ) {}

  /** Fills a job's empty sequence with as much of its prompt as is cached, and returns the number of tokens. */
  restore(job: Job): number {
    const { context, scratchSequence } = this;
    const { work, sequence } = job;
    const hit = this.cache.find(work.prompt, job.promptLogitsFrom, {
      shiftable: work.mayShift ? work.lineage : undefined,
      rewindTokens: context.limits.rewindTokens,
    });
    job.shifted = false;
    if (!hit || !context.load(sequence, hit.prompt.state)) return 0;
    const { start = 0, length: dropped = 0 } = hit.gap ?? {};
    let length = Math.min(hit.length, hit.prompt.tokens.length - dropped);
    if (hit.tail && context.load(scratchSequence, hit.tail.state)) {
      context.share(scratchSequence, sequence);
      context.remove(scratchSequence);
      length = hit.length;
    }
    context.remove(sequence, length + dropped);
    if (hit.gap) context.closeGap(sequence, start, dropped);
    job.shifted = Boolean(hit.gap ?? hit.prompt.shifted);
    return length;
  }

  /** Saves a finished lane's own cells. The lane cannot be used afterwards. */
  keepTail(job: Job, lane: Lane): void {
    if (lane.computedTokens === 0) return;
    this.context.remove(lane.sequence, 0, job.work.prompt.length);
    // Half of the cache is the most that one conversation's replies may take.
    const state = this.context.save(lane.sequence, this.cache.maxBytes / 2 / job.work.branches.length);
    if (state) job.tails.push({ tokens: lane.branch.tokens.slice(0, lane.computedTokens), state });
  }

  park(job: Job): void {
    const { prompt, lineage } = job.work;
    const tails = job.prefilled ? job.tails : [];
    // State that was only restored must not be saved again: a gap in it closes with the next decode.
    const isNew = job.computedTokens > job.restoredTokens || tails.length > 0;
    if (job.computedTokens === 0 || !isNew) return;
    const state = this.context.save(job.sequence, this.cache.maxBytes);
    if (state) {
      const tokens = prompt.slice(0, job.computedTokens);
      const isCheckpoint = job.computedTokens === job.checkpointAt;
      this.cache.store({ tokens, state, tails, lineage, shifted: job.shifted, isCheckpoint }, this.context.limits);
    }
  }
}
