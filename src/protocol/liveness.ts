// Tells a frozen process from a slow one.
import { setTimeout as delay } from "node:timers/promises";
import pidusage from "pidusage";
import { HEARTBEAT_MS } from "./heartbeat.js";

export interface Liveness {
  /** A process is frozen after this many looks in a row with no sign of life. */
  looks: number;
  intervalMs: number;
}

export const WORKER_LIVENESS: Liveness = { looks: 15, intervalMs: HEARTBEAT_MS };
/** Nobody waits on a job as they do on a reply, and its main thread may wait for a disk. */
export const JOB_LIVENESS: Liveness = { looks: 60, intervalMs: HEARTBEAT_MS };
/** A pod's processor time cannot be read from here, so its silence has to last longer. */
export const POD_LIVENESS: Liveness = { looks: 30, intervalMs: HEARTBEAT_MS };
/** Each look at a gRPC back end opens a connection, so there are few. */
export const BACKEND_LIVENESS: Liveness = { looks: 4, intervalMs: 5000 };

/** The processor time that a process has taken. Undefined where there is no process, or it is gone. */
export const cpuMsOf = async (pid: number | undefined): Promise<number | undefined> =>
  pid ? (await pidusage(pid).catch(() => undefined))?.ctime : undefined;

export const patienceInWords = ({ looks, intervalMs }: Liveness): string => `${(looks * intervalMs) / 1000} s`;

/**
 * Resolves with true once the process is frozen, and with false when `signal` aborts. It counts looks and not time,
 * so a machine that sleeps, or a server that is itself held up, blames nobody.
 */
export async function becomesFrozen(
  showsLife: () => boolean | Promise<boolean>,
  { looks, intervalMs }: Liveness,
  signal: AbortSignal,
): Promise<boolean> {
  for (let missed = 0; missed < looks; missed = (await showsLife()) ? 0 : missed + 1) {
    await delay(intervalMs, undefined, { signal, ref: false }).catch(() => undefined);
    if (signal.aborted) return false;
  }
  return !signal.aborted;
}
