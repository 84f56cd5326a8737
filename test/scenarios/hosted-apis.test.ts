// Models of a hosted API, against a stand-in that refuses what OpenAI's refuses.
import { beforeAll, beforeEach, expect, test } from "vitest";
import { PROBE_TEXT } from "../../src/worker/bridge/cache-separator.js";
import { all } from "../support/folder.js";
import { paddock } from "../support/processes.js";
import { startPaddock } from "../support/server.js";
import { startStrictApi, STRICT_KEY, UNSEEN_TOKENS } from "../support/strict-api.js";

const messages = [{ role: "user", content: "When is the tide?" }];
const schema = { type: "object", properties: { a: { type: "integer" }, b: { type: "string" } }, required: ["a"] };
const formatOf = (more) => ({ type: "json_schema", json_schema: { name: "s", schema: { ...schema, ...more } } });
const parameters = { type: "object", properties: { port: { type: "string" } }, required: ["port"] };
const CALLING = { tools: [{ type: "function", function: { name: "tide", parameters } }], tool_choice: "required" };
let server, api;

const run = (...args) => paddock(args, { env: { PADDOCK_URL: server.url, PADDOCK_URL_KEY: STRICT_KEY } });
const chat = (more) => server.openai.chat.completions.create({ model: "gpt-4o-mini", messages, ...more });
const submit = (model_repo, more) => server.submit({ model_repo, url: api.url, url_key: STRICT_KEY, ...more });

beforeAll(async () => {
  [server, api] = [await startPaddock(), await startStrictApi()];
  const { code, stderr } = await run("submit", "gpt-4o-mini", "--at", api.url);
  expect(code, stderr).toBe(0);
});
beforeEach(() => void (api.prose = undefined));

test("a plain name is deployed by a check that asks for nothing special", () => {
  // The three others found out which of the cache's fields the API takes.
  const chats = api.answered.filter(({ messages }) => messages[0].content !== PROBE_TEXT);
  expect([chats.length, api.answered.length]).toEqual([5, 8]);
  for (const body of chats) {
    expect(body.model).toBe("gpt-4o-mini");
    expect(Object.keys(body).sort().join()).toBe("max_tokens,messages,model,prompt_cache_key,stream,stream_options");
  }
});

test("the samplers that someone set are sent and shown, and no others", async () => {
  const info = await submit("gpt-4.1", { generation_params: { temperature: 0.5 } });
  await chat({ model: info.submission_id, top_p: 0.9, seed: 2 ** 40, stop: ["1", "2", "3", "4", "END"] });
  const { temperature, top_p, top_k, seed, stop } = api.answered.at(-1);
  expect([temperature, top_p, top_k, typeof seed, stop.length]).toEqual([0.5, 0.9, undefined, "number", 4]);
  const { stdout } = await run("show", info.submission_id);
  expect(stdout).toMatch(/temperature 0\.5/);
  expect(stdout).not.toMatch(/top_k|top_p/);
});

test.each([
  [{ top_k: 5 }, /400 .*top_k/],
  [{ banned_strings: ["delve"] }, /400 .*cannot be sent banned_strings/],
  [{ logit_bias: { delve: -5 } }, /400 .*cannot be sent a text in logit_bias/],
])("%j is refused by name", (more, error) => expect(chat(more)).rejects.toThrow(error));

test("a reasoning model gets its own limit, and its thought costs the answer nothing", async () => {
  const generation_params = { stopping_words: [" END"], max_output_tokens: 50 };
  expect(await submit("o4-mini", { generation_params })).toMatchObject({ status: "deployed" });
  const [choice] = (await chat({ model: "o4-mini" })).choices;
  expect([choice.message.content, choice.finish_reason]).toEqual(["Happy to help.", "stop"]);
  const limited = await chat({ model: "o4-mini", max_tokens: UNSEEN_TOKENS });
  expect([limited.choices[0].finish_reason, api.answered.at(-1).max_completion_tokens]).toEqual([
    "length",
    UNSEEN_TOKENS,
  ]);
  const refusals = api.refused.length;
  await chat({ model: "o4-mini", max_tokens: UNSEEN_TOKENS });
  expect(api.refused).toHaveLength(refusals);
});

test("a schema is sent as response_format, strictly where the API can, and holds in any order and spacing", async () => {
  api.json = '{\n\n\n  "b": "x",   "a": 1}';
  for (const [more, strict] of [
    [{}, undefined],
    [{ additionalProperties: false }, undefined],
    [{ additionalProperties: false, required: ["a", "b"] }, true],
  ]) {
    expect((await chat({ response_format: formatOf(more) })).choices[0].message.content).toBe(api.json);
    expect(api.answered.at(-1).response_format.json_schema).toEqual({
      name: "reply",
      schema: { ...schema, ...more },
      strict,
    });
  }
  await chat({ response_format: { type: "json_object" } });
  expect(api.answered.at(-1).response_format).toEqual({ type: "json_object" });
});

test("a required call is sent as a tool, and comes back as one", async () => {
  const { message } = (await chat(CALLING)).choices[0];
  expect(message.tool_calls.map((call) => call.function)).toEqual([{ name: "tide", arguments: '{"port":"Oban"}' }]);
});

test.each([
  ["At noon.", { response_format: formatOf() }, /is not JSON/],
  ['{"a": "one"}', { response_format: formatOf() }, /breaks the schema/],
  ["At noon.", CALLING, /does not call the tool/],
  ["At noon.", { grammar: 'root ::= "yes" | "no"' }, /does not keep to the grammar/],
])("the reply %s fails where the back end ignores %j", async (prose, more, why) => {
  api.prose = prose;
  const { status, body } = await server.call("/v1/chat/completions", { model: "gpt-4o-mini", messages, ...more });
  expect([status, body.error?.code, body.error?.message]).toEqual([502, "backend_failed", expect.stringMatching(why)]);
  await expect(all(chat({ ...more, stream: true }))).rejects.toThrow(why);
});

test("prose is right where a call was only offered", async () => {
  api.prose = "At noon.";
  expect((await chat({ ...CALLING, tool_choice: "auto" })).choices[0].message.content).toBe("At noon.");
});
