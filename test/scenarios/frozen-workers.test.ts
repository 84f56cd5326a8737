// SIGSTOP of a real worker and of a stand-in for a gRPC back end, under a real server with its default settings.
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { test } from "vitest";
import { workerPids } from "../support/api.js";
import { fixture, scratch } from "../support/fixtures.js";
import { isRunning, launch, serve } from "../support/processes.js";

test.concurrent(
  "a frozen worker is ended and logged: its stream gets the cause, and a new request gets its reply",
  async ({ expect }) => {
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
  },
  60_000,
);

test.concurrent(
  "a frozen gRPC back end is logged and replaced, and a slow one is left alone",
  async ({ expect }) => {
    const folder = scratch();
    writeFileSync(join(folder, "echo.yaml"), "backend: vllm\nparameters: {model: any}");
    writeFileSync(join(folder, "slow.yaml"), "backend: far\nparameters: {model: slow}");
    const program = resolve("test/support/stand-in-backend.js");
    const far = launch(["--addr", "127.0.0.1:0"], { program: [program] });
    await once(far.child.stdout, "data");
    const env = { EXTERNAL_GRPC_BACKENDS: `vllm:${program},far:127.0.0.1:${parseInt(far.stdout)}` };
    const server = await serve(["--data", scratch(), "--models-path", folder], { env });
    const complete = (model) => server.call("/v1/completions", { model, prompt: "Hi" });
    const pidOf = async () => JSON.parse((await complete("echo")).body.choices[0].text).pids[0];
    const slow = complete("slow");
    const pid = await pidOf();
    process.kill(pid, "SIGSTOP");
    expect([(await pidOf()) === pid, isRunning(pid)]).toEqual([false, false]);
    expect(server.stderr).toMatch(/the back end vllm was frozen.*"msg":"A worker died"/);
    expect((await slow).body.choices[0].text).toBe("at last");
  },
  90_000,
);
