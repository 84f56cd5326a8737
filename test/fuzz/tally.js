// The counts that a fuzzed process shares with its watchdog, and the reports that both send to the supervisor.
import { writeSync } from "node:fs";

/** Places in the shared array. Times are CPU seconds, and INPUT_START is 0 between inputs. */
export const [INPUTS, ACCEPTED, SLOWEST, START, INPUT_START] = [0, 1, 2, 3, 4];
export const newTally = () => new Float64Array(new SharedArrayBuffer(8 * (INPUT_START + 1)));

export function cpuSeconds() {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1e6;
}

export function inputSeconds(tally) {
  // The clock is read first, so that an input which ends meanwhile is not blamed for the time after it.
  const [now, start] = [cpuSeconds(), tally[INPUT_START]];
  return start && Math.max(0, now - start);
}

/** Written at once, since the process may be killed next. */
export function report(tally, news = {}) {
  const totals = {
    inputs: tally[INPUTS],
    accepted: tally[ACCEPTED],
    seconds: cpuSeconds() - tally[START],
    slowest: Math.max(tally[SLOWEST], inputSeconds(tally)),
    peakBytes: 1024 * process.resourceUsage().maxRSS,
  };
  writeSync(3, `${JSON.stringify({ totals, ...news })}\n`);
}
