// A thread of the fuzzed process, since a parser that hangs stops the main one. It says why, and ends the process.
import { workerData } from "node:worker_threads";
import { INPUTS, inputSeconds, report } from "./tally.js";

/** For an input that waits without computing. Long, since a busy machine leaves a process waiting too. */
const MAX_WAIT_MS = 600_000;

const { tally, hangSeconds, residentMb, supervisor } = workerData;
let last = { inputs: 0, since: Date.now() };

function verdict() {
  if (process.memoryUsage.rss() > residentMb * 2 ** 20) return `runaway memory: over ${residentMb} MB resident`;
  if (inputSeconds(tally) > hangSeconds) return `hang: over ${hangSeconds} CPU seconds`;
  return Date.now() - last.since > MAX_WAIT_MS ? "hang: it waits for ever" : undefined;
}

setInterval(() => {
  if (tally[INPUTS] !== last.inputs) last = { inputs: tally[INPUTS], since: Date.now() };
  const [death, isOrphan] = [verdict(), process.ppid !== supervisor];
  if (!isOrphan) report(tally, { death });
  if (death || isOrphan) process.kill(process.pid, "SIGKILL");
}, 200);
