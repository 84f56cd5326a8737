// SIGSTOP of real workers, under a real server with its default settings.
import { expect, test } from "vitest";
import { workerPids } from "../support/api.js";
import { fixture, scratch } from "../support/fixtures.js";
import { isRunning, serve } from "../support/processes.js";

test("a frozen worker is ended and logged: its stream gets the cause, and a new request gets its reply", async () => {
  const server = await serve(["--data", scratch()]);
  const info = await server.deploy({ model_repo: fixture("tiny-gpt2") });
  const [model, [pid]] = [info.submission_id, workerPids(info)];
  const long = { model, prompt: "x", n: 128, max_tokens: 1000, ignore_eos: true, stream: true };
  const stream = await server.openai.completions.create(long);
  process.kill(pid, "SIGSTOP");
  const read = async () => {
    for await (const chunk of stream) expect(chunk.choices).toHaveLength(1);
  };
  const [cut, waiting] = await Promise.all([read().catch(String), server.chat(model)]);
  expect(cut).toMatch(
    /was frozen, with no heartbeat and no processor time for 15 s, and was ended.*Send the request again/,
  );
  expect([waiting.status, isRunning(pid)]).toEqual([200, false]);
  expect(server.stderr).toMatch(/"cause":"was frozen.*"msg":"A worker died"/);
}, 60_000);
