import { symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { modelFolder } from "../../bench/models.js";
import { otherEngines } from "../support/conda.js";
import { fixture, scratch } from "../support/fixtures.js";
import { all } from "../support/folder.js";
import { convertFolder } from "../support/native.js";
import { serve } from "../support/processes.js";

const CONFIGS = `
- {name: python, backend: transformers, parameters: {model: distilgpt2}}
- {name: own, parameters: {model: distilgpt2.gguf}}
- {name: painter, backend: diffusers, parameters: {model: distilgpt2}, step: 2, diffusers: {pipeline_type: StableDiffusionPipeline}}`;
let server;

beforeAll(async () => {
  const folder = scratch();
  const script = join(folder, "run.sh");
  writeFileSync(script, `#!/bin/sh\n"${otherEngines()("python")}" "${fixture("backend.py")}" "$@"`, { mode: 0o755 });
  writeFileSync(join(folder, "all.yaml"), CONFIGS);
  const checkpoint = await modelFolder("distilbert/distilgpt2");
  symlinkSync(checkpoint, join(folder, "distilgpt2"));
  // As in transformers. Quantized, a near tie falls either way, by the processor.
  symlinkSync(await convertFolder(checkpoint, "F32"), join(folder, "distilgpt2.gguf"));
  server = await serve([
    "--data",
    scratch(),
    "--models-path",
    folder,
    "--external-grpc-backends",
    `transformers:${script},diffusers:${script}`,
  ]);
});

test("distilgpt2 behind gRPC streams the chat that paddock's own engine writes", async () => {
  const request = { messages: [{ role: "user", content: "The capital of France is" }], temperature: 0, max_tokens: 6 };
  const chunks = await all(server.openai.chat.completions.create({ ...request, model: "python", stream: true }));
  const pieces = chunks.map(({ choices }) => choices[0].delta.content).filter(Boolean);
  const own = await server.openai.chat.completions.create({ ...request, model: "own" });
  expect(pieces.length).toBeGreaterThan(2);
  expect(pieces.join("")).toBe(own.choices[0].message.content);
});

test("a diffusers pipeline gives a PNG of the size and the seed that were asked for", async () => {
  const draw = (more) =>
    server.openai.images.generate({ model: "dall-e-2", prompt: "a cat", size: "48x32", seed: 1, ...more });
  const linked = Buffer.from(await (await fetch((await draw()).data[0].url)).arrayBuffer());
  expect([linked.toString("latin1", 1, 4), linked.readUInt32BE(16), linked.readUInt32BE(20)]).toEqual(["PNG", 48, 32]);
  const { data } = await draw({ response_format: "b64_json", n: 2 });
  expect(data.map(({ b64_json }) => b64_json === linked.toString("base64"))).toEqual([true, false]);
});
