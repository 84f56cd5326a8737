import fc from "fast-check";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { PRIORITIES } from "../../../protocol/compute-lock.js";
import { LockClient, LockGate } from "../../../worker/compute-lock.js";
import { Outbox, StepLoop } from "../../../worker/text/step-loop.js";
import { ComputeLock } from "./compute-lock.js";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

/** Stand-in processes, each with a list of steps to take. Their messages wait until they are delivered. */
function machine(count) {
  const lock = new ComputeLock();
  const computed = [];
  const processes = Array.from({ length: count }, (_, index) => {
    const process = { steps: [], holds: false, orders: [], requests: [], send: (order) => process.orders.push(order) };
    const work = {
      get priority() {
        return process.steps[0];
      },
      step() {
        expect(processes.filter((each) => each.holds)).toEqual([process]);
        process.steps.shift();
        computed.push(index);
      },
    };
    process.lock = new LockClient((request) => {
      if (request.type === "lock_released") process.holds = false;
      process.requests.push(request);
    });
    process.loop = new StepLoop(work, process.lock, new Outbox(() => {}));
    return process;
  });
  const perform = {
    work(process, priority, steps = 5) {
      process.steps.unshift(...Array(steps).fill(priority));
      process.loop.wake();
    },
    deliver(process) {
      for (const order of process.orders.splice(0, 1)) {
        process.holds ||= order.type === "lock_granted";
        process.lock.obey(order);
        process.loop.wake();
      }
    },
    answer: (process) => process.requests.splice(0, 1).forEach((request) => lock.hear(process, request)),
    wait: () => vi.advanceTimersByTime(1),
  };
  const run = (ms) => {
    for (let passed = 0; passed < ms; passed++) {
      for (const process of processes) perform.answer(process);
      for (const process of processes) perform.deliver(process);
      perform.wait();
    }
    return computed.splice(0);
  };
  return { processes, perform, run };
}

test("however messages are delayed, one process computes at a time and all work gets done", () => {
  const action = fc.tuple(
    fc.constantFrom("work", "deliver", "answer", "wait"),
    fc.nat(2),
    fc.constantFrom(...PRIORITIES),
  );
  fc.assert(
    fc.property(fc.array(action, { maxLength: 60, size: "max" }), (actions) => {
      const { processes, perform, run } = machine(3);
      for (const [name, index, priority] of actions) perform[name](processes[index], priority);
      run(400);
      expect(processes.flatMap((process) => process.steps)).toEqual([]);
    }),
    { numRuns: 100 },
  );
});

test("those who wait go by priority, not by arrival", () => {
  const { processes, perform, run } = machine(5);
  perform.work(processes[4], "request", 20);
  run(3);
  PRIORITIES.toReversed().forEach((priority, index) => perform.work(processes[index], priority));
  expect([...new Set(run(100))]).toEqual([4, 3, 2, 1, 0]);
});

test("a request takes over from lesser work without waiting for its slice to end", () => {
  const { processes, perform, run } = machine(2);
  perform.work(processes[0], "background", 1000);
  run(10);
  perform.work(processes[1], "request");
  expect(run(20).indexOf(1)).toBeOneOf([1, 2, 3]);
});

test("equals share in slices", () => {
  const { processes, perform, run } = machine(2);
  for (const process of processes) perform.work(process, "request", 1000);
  const handovers = run(450).filter((index, step, all) => step > 0 && index !== all[step - 1]);
  expect(handovers).toEqual([1, 0, 1, 0]);
});

test.each([
  ["check", 0.2, 0.3],
  ["background", 0.05, 0.12],
  ["ahead", 0, 0],
])("beside two busy workers, %s work gets its share and no more", (priority, least, most) => {
  const { processes, perform, run } = machine(3);
  ["request", "request", priority].forEach((each, index) => perform.work(processes[index], each, 10_000));
  const computed = run(5000);
  const share = computed.filter((index) => index === 2).length / computed.length;
  expect(share).toBeGreaterThanOrEqual(least);
  expect(share).toBeLessThanOrEqual(most);
});

test("a stuck process loses the lock", () => {
  const lock = new ComputeLock();
  const next = { send: vi.fn() };
  lock.hear({ send() {} }, { type: "lock_wanted", priority: "request" });
  lock.hear(next, { type: "lock_wanted", priority: "background" });
  expect(next.send).not.toHaveBeenCalled();
  vi.runAllTimers();
  expect(next.send).toHaveBeenCalledWith({ type: "lock_granted", overdue: true });
});

test("a job releases the lock only when its steps in flight have ended, and starts no new one until it is back", async () => {
  vi.useRealTimers();
  const requests = [];
  const lock = new LockClient(({ type }) => requests.push(type));
  const gate = new LockGate(lock, "background");
  const { obey } = gate;
  const inFlight = [];
  const step = () => gate.run(() => new Promise((resolve) => inFlight.push(resolve)));

  const [first, second] = [step(), step()];
  await expect.poll(() => requests).toEqual(["lock_wanted"]);
  obey({ type: "lock_granted", overdue: false });
  await expect.poll(() => inFlight.length).toBe(2);
  obey({ type: "lock_contested", rival: "request" });
  void step();
  inFlight[0]();
  await first;
  expect(requests).toEqual(["lock_wanted"]);
  inFlight[1]();
  await second;
  await expect.poll(() => requests).toEqual(["lock_wanted", "lock_released"]);
  expect(inFlight).toHaveLength(2);
  obey({ type: "lock_granted", overdue: false });
  await expect.poll(() => inFlight.length).toBe(3);
});
