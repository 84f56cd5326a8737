import { PaddockError } from "../../../errors/errors.js";
import type { WorkerSpec } from "../runtime.js";

/** Until this many crashes in a row, a worker restarts at once. */
const TOLERATED_CRASHES = 3;
const FIRST_BACKOFF_MS = 5000;
const MAX_BACKOFF_MS = 300_000;

/** Workers that died without answering a request since. */
export class CrashHistory {
  private readonly byKey = new Map<string, { count: number; cause: string; at: number }>();

  constructor(private readonly now: () => number) {}

  record(key: string, cause: string): void {
    this.byKey.set(key, { count: (this.byKey.get(key)?.count ?? 0) + 1, cause, at: this.now() });
  }

  forget(key: string): void {
    this.byKey.delete(key);
  }

  lastCause(key: string): string | undefined {
    return this.byKey.get(key)?.cause;
  }

  requireHealthy({ key, label }: WorkerSpec): void {
    const crashes = this.byKey.get(key);
    if (!crashes || crashes.count < TOLERATED_CRASHES) return;
    const backoffMs = Math.min(MAX_BACKOFF_MS, FIRST_BACKOFF_MS * 2 ** (crashes.count - TOLERATED_CRASHES));
    const waitMs = crashes.at + backoffMs - this.now();
    if (waitMs <= 0) return;
    throw new PaddockError(
      "worker_failed",
      `The worker for ${label} is unhealthy after ${crashes.count} crashes in a row. It last ${crashes.cause}. ` +
        `Try again in ${Math.ceil(waitMs / 1000)} s.`,
    );
  }
}
