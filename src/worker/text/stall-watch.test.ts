import { expect, onTestFinished, test, vi } from "vitest";
import { countBeats, watchForStall } from "./stall-watch.js";

/** Ten minutes on a fake clock, with a stand-in for the system's accounts of the process. */
function stallsIn({ hasBeats = false, cpuShare = 0, faultsPerSecond = 0 }) {
  vi.useFakeTimers({ now: 0 });
  const usage = vi.spyOn(process, "resourceUsage").mockImplementation(() => ({
    userCPUTime: 1000 * cpuShare * Date.now(),
    systemCPUTime: 0,
    majorPageFault: Math.floor((faultsPerSecond * Date.now()) / 1000),
  }));
  onTestFinished(() => void (usage.mockRestore(), vi.useRealTimers()));
  const [beats, stalls] = [new Int32Array(new SharedArrayBuffer(4)), []];
  if (hasBeats) countBeats(beats);
  watchForStall(beats, (why) => stalls.push(why));
  vi.advanceTimersByTime(600_000);
  return stalls;
}

test.each([
  ["is idle, or takes short steps on a GPU", { hasBeats: true }],
  ["computes one long step on a crowded machine", { cpuShare: 0.1 }],
  ["reads its weights from a slow disk", { faultsPerSecond: 0.1 }],
])("an engine that %s is left alone", (_, engine) => {
  expect(stallsIn(engine)).toEqual([]);
});

test("an engine that neither ends its step nor computes is reported once", () => {
  expect(stallsIn({ cpuShare: 0.01 })).toEqual(["was stuck in one step for 120 s, with nothing computed"]);
});
