// Mixed requests that arrive twice as fast as the server can answer, whether or not it does. The models are tiny, so
// that there are many requests for a leak to show in.
import { setTimeout as delay } from "node:timers/promises";
import { expect, test } from "vitest";
import { childrenOf } from "../../bench/processes.js";
import { percentile } from "../../src/statistics/estimates.js";
import { CHAT } from "../support/api.js";
import { fixture, scratch, STORY, until } from "../support/fixtures.js";
import { serve } from "../support/processes.js";
import { LLAMA, megabytesOf, oneOf, openFilesOf, random, report, tally } from "./support.js";

const [MEASURE_MS, LOAD_MS, WINDOWS, TIMES_CAPACITY] = [30_000, 30 * 60_000, 6, 2];
const model = "tiny-llama";
let server, voters;

function someText() {
  const start = Math.floor(random() * (STORY.length - 300));
  return STORY.slice(start, start + 20 + random() * 280);
}
const chat = () => ({ model, messages: [{ role: "user", content: someText() }], max_tokens: 16, ignore_eos: true });

async function send(path, body, key) {
  const startedAt = performance.now();
  const response = await fetch(server.url + path, {
    ...(body && { method: "POST", body: JSON.stringify(body) }),
    headers: key && { authorization: `Bearer ${key}` },
  });
  const text = await response.text();
  const { status } = response;
  const isSound =
    status === 429 ? response.headers.has("retry-after") : status === 200 && !/"error":\s*["{]/.test(text);
  return { status, text, ms: performance.now() - startedAt, fault: isSound ? undefined : `${path}: ${status} ${text}` };
}

async function battle() {
  const { token } = oneOf(voters);
  const dealt = await send("/v1/battles/next", {}, token);
  if (dealt.status !== 200) return dealt;
  return send(`/v1/battles/${JSON.parse(dealt.text).id}/vote`, { winner: "tie" }, token);
}

const MIX = [
  () => send("/v1/chat/completions", { ...chat(), n: 4 }),
  () => send("/v1/chat/completions", { ...chat(), n: 4, stream: true }),
  () => send("/v1/completions", { model, prompt: someText(), max_tokens: 16, n: 8, ignore_eos: true }),
  () => send("/v1/messages", { ...chat(), stream: true }),
  () => send("/api/chat", { ...chat(), options: { num_predict: 16 } }),
  () => send(`/models/${model}/chat`, { ...CHAT, memory: someText() }),
  () => send("/v1/tokenize", { model, content: someText() }),
  () => send("/v1/arena/leaderboard"),
  battle,
];

/** Requests a second, with enough of them at once to fill every batch and too few to be refused. */
async function measureCapacity() {
  const [startedAt, results] = [performance.now(), []];
  async function user() {
    while (performance.now() - startedAt < MEASURE_MS) results.push(await oneOf(MIX)());
  }
  await Promise.all(Array.from({ length: 32 }, user));
  expect(results.filter(({ status }) => status !== 200)).toEqual([]);
  return (1000 * results.length) / (performance.now() - startedAt);
}

async function sample() {
  const { pid } = server.child;
  const sum = (measure) => childrenOf(pid, "text").reduce((total, worker) => total + measure(worker), 0);
  const health = await send("/healthz");
  expect(health.status).toBe(200);
  return {
    serverMegabytes: megabytesOf(pid),
    workerMegabytes: sum(megabytesOf),
    serverFiles: openFilesOf(pid),
    workerFiles: sum(openFilesOf),
    healthMs: health.ms,
  };
}

/** Each measure's median in each part of the run. */
function byWindow(samples) {
  const windows = Array.from({ length: WINDOWS }, (_, index) =>
    samples.slice((index * samples.length) / WINDOWS, ((index + 1) * samples.length) / WINDOWS),
  );
  const median = (values) => Math.round(percentile(values, 50));
  const medianOf = (window, name) => median(window.map((each) => each[name]));
  return Object.fromEntries(
    Object.keys(samples[0]).map((name) => [name, windows.map((window) => medianOf(window, name)).join(" ")]),
  );
}

const spread = (times) => [50, 99, 100].map((rank) => Math.round(percentile(times, rank))).join(" ");

test("past its capacity the server gives only successes and 429s with Retry-After, and stays healthy", async () => {
  server = await serve(["--data", scratch()]);
  const generation_params = { max_output_tokens: 16 };
  await server.deploy({ model_repo: LLAMA, reward_repo: fixture("tiny-reward-1"), generation_params });
  await server.deploy({ model_repo: fixture("tiny-gpt2"), generation_params });
  await server.ok("/v1/arena/settings", { battles_per_voter_and_day: 1e6 }, "PATCH");
  voters = (await server.ok("/v1/invites", { count: 100 })).data;
  const workers = childrenOf(server.child.pid, "text");

  // The first round warms it up.
  await measureCapacity();
  const capacity = await measureCapacity();
  const [results, samples, startedAt] = [[], [], performance.now()];
  const elapsed = () => performance.now() - startedAt;
  const isRefused = ({ status }) => status === 429;
  const goesOn = () => elapsed() < LOAD_MS;
  let sent = 0;
  async function offer() {
    for (; goesOn(); await delay(5)) {
      for (; sent < (TIMES_CAPACITY * capacity * elapsed()) / 1000; sent++) {
        oneOf(MIX)().then(
          ({ status, ms, fault }) => results.push({ status, ms, fault }),
          (error) => results.push({ fault: String(error.cause ?? error) }),
        );
      }
    }
  }
  async function watch() {
    for (; goesOn(); await delay(500)) samples.push(await sample());
  }
  await Promise.all([offer(), watch()]);
  await until(() => results.length === sent, 300_000);

  report("Load", {
    requestsPerSecond: { capacity: Math.round(capacity), offered: Math.round(TIMES_CAPACITY * capacity) },
    statuses: tally(results.map(({ status }) => status)),
    "milliseconds (median, 99th percentile, most)": {
      refusals: spread(results.filter(isRefused).map(({ ms }) => ms)),
      healthz: spread(samples.map(({ healthMs }) => healthMs)),
    },
    [`medians in ${WINDOWS} equal parts`]: byWindow(samples),
  });
  expect(tally(results.flatMap(({ fault }) => fault?.slice(0, 300) ?? []))).toEqual({});
  expect(results.some(isRefused)).toBe(true);
  expect(childrenOf(server.child.pid, "text")).toEqual(workers);
  expect(server.stderr).toBe("");
});
