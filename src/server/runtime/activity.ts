import { EventEmitter } from "node:events";
import { setTimeout as delay } from "node:timers/promises";
import { outranks, PRIORITIES, type Priority } from "../../protocol/compute-lock.js";

/** A program's next request comes sooner than this. */
const QUIET_MS = 1000;
const LOOK_MS = 100;

export interface Quiet {
  /** Work that is less urgent than this does not disturb. */
  from: Priority;
  patienceMs: number;
  signal: AbortSignal;
}

/** Knows what computes on this server, for work that must stay out of its way. */
export class Activity {
  private readonly levels = PRIORITIES.map((priority) => ({ priority, running: 0, endedAt: -Infinity }));
  private readonly events = new EventEmitter<{ begin: [Priority] }>();

  /** Returns a function to call at the end. Later calls do nothing. */
  begin(priority: Priority): () => void {
    const level = this.levels[PRIORITIES.indexOf(priority)] as (typeof this.levels)[number];
    let isRunning = true;
    level.running++;
    this.events.emit("begin", priority);
    return () => {
      if (!isRunning) return;
      isRunning = false;
      level.running--;
      level.endedAt = performance.now();
    };
  }

  /** Runs `work` in a quiet spell, and starts it again whenever it is disturbed. Undefined if patience runs out first. */
  async whenQuiet<T>(
    { from, patienceMs, signal }: Quiet,
    work: (signal: AbortSignal) => Promise<T>,
  ): Promise<{ result: T } | undefined> {
    const disturbs = (priority: Priority): boolean => !outranks(from, priority);
    const rivals = this.levels.filter(({ priority }) => disturbs(priority));
    for (const deadline = performance.now() + patienceMs; performance.now() < deadline;) {
      signal.throwIfAborted();
      if (rivals.some(({ running, endedAt }) => running > 0 || performance.now() - endedAt < QUIET_MS)) {
        await delay(LOOK_MS, undefined, { signal });
        continue;
      }
      const disturbed = new AbortController();
      const onBegin = (priority: Priority): unknown => disturbs(priority) && disturbed.abort();
      this.events.on("begin", onBegin);
      try {
        return { result: await work(AbortSignal.any([signal, disturbed.signal])) };
      } catch (error) {
        if (!disturbed.signal.aborted) throw error;
      } finally {
        this.events.off("begin", onBegin);
        // If one of its requests failed, the others must not run on.
        disturbed.abort();
      }
    }
    return undefined;
  }
}
