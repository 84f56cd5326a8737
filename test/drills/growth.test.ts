// What an input costs at its usual size, and at ten times that.
import { writeFileSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { processesOf } from "../../bench/processes.js";
import { percentile } from "../../src/statistics/estimates.js";
import { CHAT } from "../support/api.js";
import { scratch, STORY } from "../support/fixtures.js";
import { serve } from "../support/processes.js";
import { HELLO, LLAMA, many, megabytesOf, report } from "./support.js";

const model = "tiny-llama";
const figures = {};
let server;
let serial = 0;

// No two are alike, so that no cache answers.
const word = () => `w${serial++}`;
const prose = (chars) => word() + STORY.repeat(Math.ceil(chars / STORY.length)).slice(0, chars);
const chat = (more) => ["/v1/chat/completions", { model, messages: HELLO, max_tokens: 8, ignore_eos: true, ...more }];
const turns = (count) => many(count, (index) => ({ role: index % 2 ? "assistant" : "user", content: prose(200) }));
const object = (size) => ({
  type: "object",
  properties: Object.fromEntries(many(size, () => [word(), { type: "integer" }])),
});

/** The usual size, and the request for a size. */
const INPUTS = {
  messages: [200, (size) => chat({ messages: turns(size), max_input_tokens: 256 })],
  "characters in a message": [10_000, (size) => [`/models/${model}/chat`, { ...CHAT, memory: prose(size) }]],
  "tokens of a reply": [64, (size) => chat({ max_tokens: size })],
  candidates: [8, (size) => chat({ n: size, max_tokens: 32 })],
  "stop words": [20, (size) => chat({ stop: many(size, word), max_tokens: 64 })],
  "banned strings": [200, (size) => chat({ banned_strings: many(size, word), max_tokens: 64 })],
  "properties of a schema": [
    50,
    (size) =>
      chat({ ignore_eos: false, response_format: { type: "json_schema", json_schema: { schema: object(size) } } }),
  ],
  prompts: [6, (size) => ["/v1/completions", { model, prompt: many(size, () => prose(200)), max_tokens: 8 }]],
  "characters to tokenize": [50_000, (size) => ["/v1/tokenize", { model, content: prose(size) }]],
  "entries of a card's lorebook": [
    200,
    (size) => {
      const entries = many(size, () => ({ keys: [word()], content: prose(500), enabled: true }));
      return [
        "/v1/characters",
        { spec: "chara_card_v2", data: { name: word(), first_mes: "Hi", character_book: { entries } } },
      ];
    },
  ],
};

async function cost(request) {
  const pids = processesOf(server.child);
  // This resets the kernel's high-water mark.
  for (const pid of pids) writeFileSync(`/proc/${pid}/clear_refs`, "5");
  const times = [];
  for (const [path, body] of many(9, request)) {
    const startedAt = performance.now();
    const response = await server.call(path, body);
    times.push(performance.now() - startedAt);
    expect(response.status, response.body.error?.message).toBe(200);
  }
  return { ms: percentile(times, 50), megabytes: pids.reduce((sum, pid) => sum + megabytesOf(pid, "VmHWM"), 0) };
}

beforeAll(async () => {
  server = await serve(["--data", scratch(), "--no-prepare-ahead"]);
  await server.deploy({ model_repo: LLAMA });
});

afterAll(() => report("Growth, from the usual size to ten times it", figures));

test.each(Object.keys(INPUTS))("ten times the usual %s are served", async (name) => {
  const [usual, request] = INPUTS[name];
  const [small, large] = [await cost(() => request(usual)), await cost(() => request(10 * usual))];
  const change = (measure) =>
    `${Math.round(small[measure])} to ${Math.round(large[measure])} (${(large[measure] / small[measure]).toFixed(1)}x)`;
  figures[`${usual} ${name}`] = `ms ${change("ms")}, peak MB ${change("megabytes")}`;
});
