// The process's heartbeat comes from its main thread, which lives on when the engine thread is stuck in a driver or a lock.
import { HEARTBEAT_MS } from "../../protocol/heartbeat.js";

/** A GPU's step takes no processor time, and the longest takes well under this many heartbeats. */
const STALL_LOOKS = 120;
/** Above what the main thread takes to turn requests away, and below any arithmetic on a crowded machine. */
const WORKING_SHARE = 0.05;

/** Call on the engine thread. The count rises between steps. */
export function countBeats(beats: Int32Array, intervalMs: number = HEARTBEAT_MS): void {
  setInterval(() => Atomics.add(beats, 0, 1), intervalMs).unref();
}

/** Calls `onStall` if one step goes on while the process neither computes nor reads its weights from the disk. */
export function watchForStall(
  beats: Int32Array,
  onStall: (why: string) => void,
  { looks = STALL_LOOKS, intervalMs = HEARTBEAT_MS } = {},
): void {
  const sample = (): { beats: number; faults: number; cpuMs: number } => {
    const { userCPUTime, systemCPUTime, majorPageFault } = process.resourceUsage();
    return { beats: Atomics.load(beats, 0), faults: majorPageFault, cpuMs: (userCPUTime + systemCPUTime) / 1000 };
  };
  let [since, missed] = [sample(), 0];
  const timer = setInterval(() => {
    const now = sample();
    const hasComputed = now.cpuMs - since.cpuMs > WORKING_SHARE * looks * intervalMs;
    if (now.beats !== since.beats || now.faults !== since.faults || hasComputed) [since, missed] = [now, 0];
    else if (++missed === looks) {
      clearInterval(timer);
      onStall(`was stuck in one step for ${(looks * intervalMs) / 1000} s, with nothing computed`);
    }
  }, intervalMs).unref();
}
