// Mixed requests that arrive twice as fast as the server can answer, whether or not it does. The models are tiny, so
// that there are many requests for a leak to show in. Then two accounts share one model, which DRILL_MODEL may name.
import { setMaxListeners } from "node:events";
import { availableParallelism } from "node:os";
import { setTimeout as delay } from "node:timers/promises";
import { expect, test } from "vitest";
import { childrenOf } from "../../bench/processes.js";
import { LIMITS } from "../../src/input/limits.js";
import { percentile } from "../../src/statistics/estimates.js";
import { CHAT } from "../support/api.js";
import { fixture, scratch, STORY, until } from "../support/fixtures.js";
import { serve } from "../support/processes.js";
import { LLAMA, many, megabytesOf, oneOf, openFilesOf, random, report, tally } from "./support.js";

const [MEASURE_MS, LOAD_MS, WINDOWS, TIMES_CAPACITY] = [30_000, 30 * 60_000, 6, 2];
const [FAIR_PHASE_MS, FAIR_TIMES_CAPACITY] = [8000, 10];
/** One core is left for the server and for the clients in this process. */
const FAIR_THREADS = String(Math.max(1, availableParallelism() - 1));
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

/** Each kind of heavy request. Every prompt begins in its own way, so that no cache shortens anyone's work. */
const HEAVY = {
  "many replies": () => ({ prompt: freshText(200), n: 16, max_tokens: 48 }),
  "long prompts": () => ({ prompt: Array.from({ length: 4 }, () => freshText(1200)), max_tokens: 4 }),
};
const freshText = (chars) => `${Math.floor(random() * 1e9)} ${STORY.slice(0, chars)}`;

test.each(Object.keys(HEAVY))("a light account beside one that offers ten times the capacity in %s", async (kind) => {
  server = await serve(["--data", scratch(), "--threads", FAIR_THREADS]);
  const model_repo = process.env.DRILL_MODEL ?? LLAMA;
  const { submission_id: model } = await server.deploy({
    model_repo,
    quantization: "Q8_0",
    generation_params: { best_of: 1 },
  });
  const admin = server.as((await server.ok("/v1/keys", { name: "root", role: "admin" })).key);
  const keyOf = async (name) => (await admin.ok("/v1/keys", { name, role: "user" })).key;
  const [heavyKey, lightKey] = [await keyOf("heavy"), await keyOf("light")];
  const leave = new AbortController();
  setMaxListeners(0, leave.signal);
  const post = (key, body) =>
    fetch(`${server.url}/v1/completions`, {
      method: "POST",
      headers: { authorization: `Bearer ${key}` },
      body: JSON.stringify({ model, ignore_eos: true, ...body }),
      signal: leave.signal,
    });
  async function heavy() {
    const response = await post(heavyKey, HEAVY[kind]());
    await response.text();
    return response.status;
  }
  async function light() {
    const [startedAt, result] = [performance.now(), {}];
    const response = await post(lightKey, { prompt: freshText(200), max_tokens: 8, stream: true });
    // A completion's first chunk comes with its first token.
    for await (const piece of response.body) {
      result.ms ??= performance.now() - startedAt;
      result.prefillMs ??= /"prefill_ms":([\d.]+)/.exec(Buffer.from(piece).toString())?.[1];
    }
    return { ...result, status: response.status };
  }
  /** Calls `request` again and again, with a random pause, and at least `least` times. */
  async function repeat(request, { least, pauseMs }) {
    const [results, endsAt] = [[], performance.now() + FAIR_PHASE_MS];
    while (results.length < least || performance.now() < endsAt) {
      results.push(await request());
      await delay(2 * pauseMs * random());
    }
    return results;
  }
  const median = (results) =>
    percentile(
      results.map(({ ms }) => ms),
      50,
    );

  const warmedAt = performance.now();
  const served = (await Promise.all(many(4, () => repeat(heavy, { least: 1, pauseMs: 0 })))).flat();
  const capacity = (1000 * served.length) / (performance.now() - warmedAt);
  // The light account leaves the model idle for most of the time.
  const pace = { least: 15, pauseMs: 4 * median([await light(), await light(), await light()]) };
  const alone = await repeat(light, pace);

  // It begins with a backlog, so that a slow model is saturated from the first sample on.
  const [statuses, startedAt] = [[], performance.now()];
  const due = () => LIMITS.workerRequests + (FAIR_TIMES_CAPACITY * capacity * (performance.now() - startedAt)) / 1000;
  async function offer() {
    for (let sent = 0; !leave.signal.aborted; await delay(5)) {
      for (; sent < due(); sent++) {
        heavy().then(
          (status) => statuses.push(status),
          () => undefined,
        );
      }
    }
  }
  const offering = offer();
  await until(() => statuses.includes(429));
  const beside = await repeat(light, pace);
  leave.abort();
  await offering;

  report(`Fairness beside ${kind}`, {
    heavyRequestsPerSecond: { capacity: +capacity.toFixed(2), offered: +(FAIR_TIMES_CAPACITY * capacity).toFixed(2) },
    heavyStatuses: tally(statuses),
    "light account's median milliseconds to the first token": {
      alone: +median(alone).toFixed(1),
      beside: +median(beside).toFixed(1),
      ratio: +(median(beside) / median(alone)).toFixed(2),
      "of which prefill": [alone, beside]
        .map((results) =>
          percentile(
            results.map(({ prefillMs }) => +prefillMs),
            50,
          ),
        )
        .join(" and "),
      samples: `${alone.length} and ${beside.length}`,
    },
  });
  expect(tally(beside.map(({ status }) => status))).toEqual({ 200: beside.length });
  expect(statuses.filter((status) => status !== 200 && status !== 429)).toEqual([]);
  expect(server.stderr).toBe("");
  server.child.kill();
  await server.exited;
});
