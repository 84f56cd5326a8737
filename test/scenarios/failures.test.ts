// What cannot work fails with its cause and its remedy.
import { readdirSync, readFileSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { logOf } from "../support/api.js";
import { fixture, floatTensor, readSafetensors, safetensorsHeader, variant, withConfig } from "../support/fixtures.js";
import { startHub } from "../support/hub.js";
import { startPaddock } from "../support/server.js";

let hub, server;
const weightDownloads = () => hub.requests.filter(({ file, toEnd }) => file.endsWith(".safetensors") && toEnd);

/** Headers for a GPT-2 of 800 TB. */
function addHugeModel(name) {
  const width = 2 ** 21;
  const config = withConfig({ hidden_size: width, intermediate_size: width });
  const isWide = (key, size, axis) =>
    key.includes("self_attn") ? axis === (key.includes("o_proj") ? 0 : 1) : size === 32 || size === 64;
  const tensors = Object.entries(readSafetensors(fixture("families/qwen3/model.safetensors"))).map(([key, tensor]) => {
    const shape = tensor.shape.map((size, axis) => (isWide(key, size, axis) ? width : size));
    return [key, { dtype: "F32", shape, data: { length: shape.reduce((a, b) => a * b, 4) } }];
  });
  const header = safetensorsHeader(Object.fromEntries(tensors));
  const files = hub.add(
    name,
    variant("families/qwen3", {
      "model.safetensors": header,
      ...config,
    }),
  );
  files.get("model.safetensors").size = tensors.reduce((sum, [, { data }]) => sum + data.length, header.length);
}

beforeAll(async () => {
  hub = await startHub();
  hub.add("a/good", fixture("tiny-gpt2"));
  hub.add("a/reward", fixture("tiny-reward-1"));
  hub.add("a/gated", fixture("tiny-gpt2"), "hf_right");
  hub.add(
    "a/t5",
    variant("tiny-gpt2", { "config.json": '{"model_type": "t5", "architectures": ["T5ForConditionalGeneration"]}' }),
  );
  hub.add(
    "a/truncated",
    variant("tiny-gpt2", {
      "model.safetensors": readFileSync(fixture("tiny-gpt2/model.safetensors")).subarray(0, 50_000),
    }),
  );
  addHugeModel("a/huge");
  server = await startPaddock({ hub: hub.access, runtime: { maxMemoryBytes: 400e6 } });
});

test.each([
  [
    { model_repo: "a/missing" },
    "source_not_found",
    /a\/missing was not found.*Check the spelling; if it is private, set HF_TOKEN/,
  ],
  [{ model_repo: "a/gated" }, "source_access_denied", /a\/gated is gated. Accept its terms at http.*then set HF_TOKEN/],
  [{ model_repo: "a/gated", hf_token: "hf_wrong" }, "source_access_denied", /the token given has no access/],
  [{ model_repo: "a/t5" }, "unsupported_model", /T5ForConditionalGeneration.*is not supported. Submit .* llama, gpt2/],
  [
    { model_repo: "a/truncated" },
    "corrupt_model",
    /model.safetensors is truncated: it has 50000 bytes.*upload the model again/,
  ],
  [
    { model_repo: "a/huge" },
    "disk_full",
    /Not enough disk space in .*: \d+ TB is needed and .* is free. Free some space/,
  ],
  [
    { model_repo: "a/good", reward_repo: "a/reward" },
    "out_of_memory",
    /needs \d+ MB of memory, and paddock may use 400 MB here. Choose a smaller/,
  ],
  [{ model_repo: fixture("nothing") }, "source_not_found", /Cannot read the folder .*ENOENT/],
  [{ model_repo: "a/reward" }, "invalid_request", /is a classifier.*Give it as reward_repo/],
  [{ model_repo: "a/good", reward_repo: "a/good" }, "invalid_request", /no score head/],
  [{ model_repo: "a/good", formatter: "auto" }, "invalid_request", /needs a chat template.*Choose a preset/],
  [
    { model_repo: "a/good", generation_params: { max_input_tokens: 1000 } },
    "invalid_request",
    /\(1000\) plus max_output_tokens \(64\) is 1064.*holds 1024/,
  ],
])("%o fails at inspection, at once, before any weights move", async (submission, code, message) => {
  const info = await server.submit(submission);
  expect(info).toMatchObject({
    status: "failed",
    stage: "inspect",
    error: { code, message: expect.stringMatching(message) },
  });
  expect(info.logs.filter(({ level }) => level !== "INFO").map(({ entry }) => entry)).toEqual([
    `Pipeline stage inspect failed. ${info.error.message}`,
  ]);
  expect(weightDownloads()).toEqual([]);
});

test("a hub that keeps failing gets three attempts, and the next submission resumes the download", async () => {
  hub.intercept = ({ file, start, bytes, response, toEnd }) =>
    file === "model.safetensors" &&
    toEnd &&
    (start === 0 ? response.end(bytes.subarray(0, 9000)) : response.writeHead(503).end("Busy"));
  const failed = await server.submit({ model_repo: "a/good" });
  expect(failed).toMatchObject({
    status: "failed",
    stage: "build",
    error: { message: expect.stringMatching(/HTTP 503: Busy. Check the network/) },
  });
  expect(logOf(failed).match(/Build attempt \d of 3 failed; retrying in [\d.]+s/g)).toHaveLength(2);

  hub.intercept = undefined;
  const info = await server.deploy({ model_repo: "a/good" });
  expect(hub.downloadsOf("model.safetensors").filter((start) => start !== 9000)).toEqual([0]);
  expect(logOf(info)).not.toContain("503");
  expect((await server.info(failed.submission_id)).status).toBe("failed");
});

test("weights that hold NaN fail the build once, and leave no file", async () => {
  const own = await startPaddock();
  const edit = (tensors) => (tensors["transformer.ln_f.bias"] = floatTensor([32], () => NaN));
  const info = await own.submit({ model_repo: variant("tiny-gpt2", { "model.safetensors": edit }) });
  expect(info).toMatchObject({ stage: "build", error: { message: expect.stringMatching(/ln_f.bias holds NaN/) } });
  expect(logOf(info)).not.toContain("retrying");
  expect(readdirSync(own.data, { recursive: true }).filter((file) => file.includes("gguf"))).toEqual([]);
});

test("a damaged artifact fails a redeployment, and the same file is then built again", async () => {
  const own = await startPaddock();
  const { submission_id: id } = await own.deploy({ model_repo: fixture("tiny-gpt2") });
  await own.call(`/models/${id}/deactivate`);
  truncateSync(join(own.data, "artifacts", readdirSync(join(own.data, "artifacts"))[0]), 20_000);
  await own.call(`/models/${id}/redeploy`);
  expect(await own.settled(id)).toMatchObject({
    status: "failed",
    stage: "deploy",
    error: { message: expect.stringMatching(/is damaged or was changed: its SHA-256.*Submit the model again/) },
  });
  await own.deploy({ model_repo: fixture("tiny-gpt2") });
});

test("a broken chat template fails the check, and another formatter mends it", async () => {
  const own = await startPaddock();
  const model_repo = variant("tiny-llama", { "chat_template.jinja": "{% for %}" });
  expect((await own.submit({ model_repo })).error.message).toMatch(/chat template cannot be parsed.*set a formatter/);
  expect(logOf(await own.deploy({ model_repo, formatter: "chatml" }))).toContain("Reusing the Q8_0 build");
});
