import { expect, test, vi } from "vitest";
import { ADMIN } from "./caller.js";
import { RunningRequest } from "./running.js";

test("what a stopped request's handler begins after the response has ended is ended at once", () => {
  const [request, end] = [new RunningRequest(ADMIN, "POST /"), vi.fn()];
  request.hold()();
  request.atEnd(end);
  expect(end).toHaveBeenCalledOnce();
});
