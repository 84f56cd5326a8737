import type { Logger } from "pino";
import type { WorkerProcess } from "./worker-process.js";

/** Each is off when it is absent. */
export interface Watchdogs {
  /** Stops a worker that has had no request for this long. */
  idleMs?: number;
  /** Stops a worker that has held one request for this long. */
  busyMs?: number;
  watchIntervalMs?: number;
}

/** Returns a function that ends the watch. */
export function watch(
  workers: ReadonlyMap<string, WorkerProcess>,
  { idleMs = Infinity, busyMs = Infinity, watchIntervalMs = 500 }: Watchdogs,
  log: Logger,
): () => void {
  function look(): void {
    const now = performance.now();
    for (const worker of workers.values()) {
      if (worker.state !== "ready") continue;
      if ([...worker.requests].some(({ startedAt }) => now - startedAt > busyMs)) {
        log.warn({ model: worker.spec.label }, "The busy watchdog stopped a worker");
        void worker.stop(`was stopped because a request took more than WATCHDOG_BUSY_TIMEOUT, ${busyMs / 1000} s`);
      } else if (worker.users === 0 && !worker.isPinned && now - worker.lastUsedAt > idleMs) {
        log.info({ model: worker.spec.label }, "The idle watchdog stopped a worker");
        void worker.stop();
      }
    }
  }
  const timer = Math.min(idleMs, busyMs) < Infinity ? setInterval(look, watchIntervalMs).unref() : undefined;
  return () => clearInterval(timer);
}
