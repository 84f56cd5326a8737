import fc from "fast-check";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { StepLoop } from "../../../compute/worker/step-loop.js";
import { ComputeTurns } from "./compute-turns.js";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

test("however messages are delayed, one worker computes at a time and all work gets done", () => {
  const action = fc.tuple(fc.constantFrom("work", "deliver", "answer", "step"), fc.nat(2));
  fc.assert(
    fc.property(fc.array(action, { maxLength: 60, size: "max" }), (actions) => {
      const turns = new ComputeTurns();
      const workers = [0, 1, 2].map(() => {
        const worker = { steps: 0, holds: false, orders: [], requests: [], send: (order) => worker.orders.push(order) };
        const engine = {
          get busy() {
            return worker.steps > 0;
          },
          step() {
            expect(workers.filter((each) => each.holds)).toEqual([worker]);
            worker.steps--;
          },
        };
        worker.loop = new StepLoop(engine, ({ type }) => {
          if (type === "turn_returned") worker.holds = false;
          worker.requests.push(type);
        });
        return worker;
      });
      const perform = {
        work: (worker) => ((worker.steps += 5), worker.loop.wake()),
        deliver(worker) {
          for (const order of worker.orders.splice(0, 1)) {
            worker.holds ||= order.type === "turn_granted";
            worker.loop.obey(order);
            worker.loop.wake();
          }
        },
        answer: (worker) =>
          worker.requests
            .splice(0, 1)
            .forEach((type) => (type === "turn_wanted" ? turns.want(worker) : turns.leave(worker))),
        step: () => vi.advanceTimersByTime(2),
      };
      for (const [name, index] of actions) perform[name](workers[index]);
      for (let round = 0; round < 200; round++) {
        for (const name of ["deliver", "answer", "step"]) workers.forEach(perform[name]);
      }
      expect(workers.map((worker) => worker.steps)).toEqual([0, 0, 0]);
    }),
    { numRuns: 100 },
  );
});

test("a busy worker hands over after its slice, and asks again", () => {
  const requests = [];
  const loop = new StepLoop({ busy: true, step() {} }, ({ type }) => requests.push(type));
  for (const type of ["turn_granted", "turn_recalled"]) loop.obey({ type });
  loop.wake();
  vi.advanceTimersByTime(90);
  expect(requests).toEqual([]);
  vi.advanceTimersByTime(20);
  expect(requests).toEqual(["turn_returned", "turn_wanted"]);
});

test("a stuck worker loses the turn", () => {
  const turns = new ComputeTurns();
  const next = { send: vi.fn() };
  turns.want({ send() {} });
  turns.want(next);
  expect(next.send).not.toHaveBeenCalled();
  vi.runAllTimers();
  expect(next.send).toHaveBeenCalledWith({ type: "turn_granted" });
});
