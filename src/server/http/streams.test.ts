import { Hono } from "hono";
import { expect, test, vi } from "vitest";
import { PaddockError } from "../../errors/errors.js";
import { streamed } from "./streams.js";

test.each([
  [new TypeError("A bug"), "internal", 1],
  [new PaddockError("worker_failed", "It died"), "worker_failed", 0],
])("a stream ends with its failure, which is logged if it is a bug (%#)", async (error, code, lines) => {
  const log = { error: vi.fn() };
  async function* events() {
    yield { text: "Hi" };
    throw error;
  }
  const app = new Hono().get("/", (context) => {
    context.set("log", log);
    return streamed(context, { framing: "lines", events: events(), failed: ({ code }) => ({ code }), close() {} });
  });
  expect(await (await app.request("/")).text()).toBe(`{"text":"Hi"}\n{"code":"${code}"}\n`);
  expect(log.error).toHaveBeenCalledTimes(lines);
});

test("a stop ends a stream whose events heed no signal, and one that had not begun", async () => {
  const [stop, close] = [new AbortController(), vi.fn()];
  async function* events() {
    yield { text: "Hi" };
    stop.abort(new PaddockError("cancelled", "Stopped"));
    await new Promise(() => undefined);
  }
  const app = new Hono()
    .get("/", (context) => {
      context.set("stopped", stop.signal);
      return streamed(context, { framing: "lines", events: events(), failed: ({ code }) => ({ code }), close });
    })
    .onError((error, context) => context.text(error.message));
  expect(await (await app.request("/")).text()).toBe(`{"text":"Hi"}\n{"code":"cancelled"}\n`);
  expect(await (await app.request("/")).text()).toBe("Stopped");
  expect(close).toHaveBeenCalledTimes(2);
});
