// Stand-ins for this process's two clocks. Timers, and the clocks of workers, are left alone.
import { atEnd } from "./fixtures.js";

const [wall, monotonic] = [Date.now, process.hrtime.bigint];
let moved;

function move(wallMs, monotonicMs) {
  if (!moved) {
    moved = { wallMs: 0, monotonicMs: 0 };
    Date.now = () => wall() + moved.wallMs;
    process.hrtime.bigint = () => monotonic() + BigInt(moved.monotonicMs) * 1_000_000n;
    atEnd(() => ([Date.now, process.hrtime.bigint, moved] = [wall, monotonic, undefined]));
  }
  moved.wallMs += wallMs;
  moved.monotonicMs += monotonicMs;
}

/** Someone sets the clock, or the machine sleeps. */
export const stepClock = (ms) => move(ms, 0);
/** The server runs for that long. */
export const passTime = (ms) => move(ms, ms);
