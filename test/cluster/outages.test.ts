import { setTimeout as delay } from "node:timers/promises";
import { randomLcg } from "d3-random";
import { expect, test } from "vitest";
import { fixture } from "../support/fixtures.js";
import { startHub } from "../support/hub.js";
import { CLUSTER } from "./support/admin.js";
import { install, world } from "./support/installation.js";

const QUANTIZATIONS = ["F32", "F16", "BF16", "Q8_0"];

test("50 submissions and their votes outlast killed servers, a PostgreSQL crash and a paused S3", async () => {
  const [site, hub, random] = [await install(), await startHub(), randomLcg(0.25)];
  for (const name of ["llama", "gpt2"]) hub.add(`tiny/${name}`, fixture(`tiny-${name}`));
  const start = () => site.serve({ HF_ENDPOINT: hub.url });
  const servers = await Promise.all([start(), start(), start()]);
  const pick = () => Math.floor(random() * servers.length);
  /** As a client behind a load balancer: it tries again after a lost connection or a 503, and takes no other error. */
  async function call(path, body, key) {
    for (; ; await delay(200)) {
      const answer = await servers[pick()]
        .as(key)
        .call(path, body)
        .catch(() => undefined);
      if (answer?.status === 200) return answer.body;
      if (answer && !/takes two deployed/.test(answer.body.error.message)) {
        expect(answer.status, answer.body.error.message).toBe(503);
      }
    }
  }
  await servers[0].ok("/v1/arena/settings", { auto_retire: false }, "PATCH");
  const voters = await servers[0].guests({ count: 3 });

  const [ids, votes] = [[], new Set()];
  let isOver = false;
  const voting = voters.map(async ({ invite: { token } }) => {
    for (; !isOver; await delay(300)) {
      const { id } = await call("/v1/battles/next", {}, token);
      await call(`/v1/battles/${id}/vote`, { winner: "a" }, token);
      votes.add(id);
    }
  });
  const submitting = (async () => {
    for (let index = 0; index < 50; index++, await delay(600)) {
      const model_repo = index % 2 ? "tiny/llama" : "tiny/gpt2";
      const generation_params = { max_input_tokens: 96, max_output_tokens: 4 };
      ids.push(
        (
          await call("/models/submit", {
            model_repo,
            quantization: QUANTIZATIONS[Math.floor(index / 13)],
            generation_params,
          })
        ).submission_id,
      );
    }
  })();
  async function killOne() {
    await delay(4000 * random());
    const index = pick();
    await (servers[index].child.kill("SIGKILL"), servers[index].exited);
    servers[index] = await start();
  }
  async function pauseS3() {
    process.kill(CLUSTER.s3.pid, "SIGSTOP");
    await delay(8000).finally(() => process.kill(CLUSTER.s3.pid, "SIGCONT"));
  }
  for (const fault of [
    killOne,
    killOne,
    world.postgres.restart,
    killOne,
    pauseS3,
    killOne,
    killOne,
    world.postgres.restart,
    killOne,
  ]) {
    await fault();
  }
  await submitting;

  const outcomes = async () =>
    Promise.all(
      ids.map(async (id) => call(`/models/${id}?logs=false`).then(({ status, error }) => error?.message ?? status)),
    );
  await expect.poll(outcomes, { timeout: 240_000, interval: 2000 }).not.toContain("pending");
  expect(await outcomes()).toEqual(Array(50).fill("deployed"));
  isOver = true;
  await Promise.all(voting);
  expect(votes.size).toBeGreaterThan(10);
  for (const server of servers) {
    expect(server.child.exitCode, server.stderr).toBeNull();
    await expect.poll(async () => (await server.ok("/v1/arena/leaderboard")).votes).toBe(votes.size);
  }
  expect([new Set(ids).size, site.runs("job").length, (await site.store.list("artifacts/")).length]).toEqual([
    50, 8, 8,
  ]);
});
