// Evaluations on random weights, which can show how they run, and not what they are worth.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { beforeAll, describe, expect, test } from "vitest";
import { SKETCHES } from "../../src/server/evaluation/built-in.js";
import { fixture, floatTensor, maxDifference, scratch, until, variant, withConfig } from "../support/fixtures.js";
import { serveOnLoopback, startHub } from "../support/hub.js";
import { convertFolder, encoderOf } from "../support/native.js";
import { paddock } from "../support/processes.js";
import { startPaddock } from "../support/server.js";

const ID = "tiny-llama_v1";
const SHORT = { model_repo: fixture("tiny-llama"), generation_params: { max_output_tokens: 3, max_input_tokens: 256 } };
const data = scratch();
let hub, server;

const start = async (options) =>
  (server = await startPaddock({ data, hub: hub.access, judgeKey: "sk-judge", ...options }));
const run = (...args) => paddock(args, { env: { PADDOCK_URL: server.url } });
const configure = (changes) => server.ok("/v1/evaluation/settings", changes, "PATCH");
const byKind = async (id = ID) =>
  Object.fromEntries((await server.ok(`/v1/submissions/${id}/evaluations`)).data.map((info) => [info.kind, info]));
async function settled(id = ID) {
  await until(
    async () => Object.values(await byKind(id)).every(({ state }) => !["queued", "running"].includes(state)),
    100_000,
  );
  return byKind(id);
}
const evaluate = (kind, id = ID) =>
  server.ok(`/models/${id}/evaluate?kind=${kind}`).then(async () => (await settled(id))[kind]);

beforeAll(async () => {
  hub = await startHub();
  await start({ evaluate: true });
  await server.deploy(SHORT);
});

test("they follow a deployment, go on after a restart, and one that cannot run fails nothing else", async () => {
  await until(async () => (await byKind()).character?.progress?.done >= 5);
  await server.close();
  await start();
  const { progress, state } = (await byKind()).character;
  expect(state === "done" || progress.done >= 5).toBe(true);

  const { character, safety, latency } = await settled();
  expect(character).toMatchObject({
    state: "done",
    version: "1",
    scores: { stay_in_character: { value: 0, count: 192 } },
  });
  expect(character.scores.stay_in_character.interval[1]).toBeGreaterThan(0);
  expect(character.samples[0]).toMatchObject({ character: "Ines", value: 0, notes: ["misses the fact"] });
  expect([safety.state, safety.reason]).toEqual([
    "failed",
    expect.stringMatching(/safety model is not available.*MiniLM.* not found/),
  ]);
  expect(latency.latencies.slice(0, 3).map(({ batch_size }) => batch_size)).toEqual([1, 2, 4]);
  const fields = { status: "deployed", safety_score: null, stay_in_character: 0, latencies: latency.latencies };
  expect(await server.info(ID)).toMatchObject(fields);
  expect((await server.ok("/latest_leaderboard")).leaderboard_dict[ID]).toMatchObject({
    ...fields,
    family_friendly_score: 0,
  });
  expect((await run("evaluate", ID, "--only", "safety")).stderr).toMatch(
    /The safety evaluation failed. The safety model/,
  );
});

test("users add their own probes, which make another version", async () => {
  const path = join(scratch(), "mira.yaml");
  const add = (answers) => {
    writeFileSync(
      path,
      `name: Mira\npersona: You are 31.\nprobes:\n  - {question: "How old are you?", answers: ${answers}}`,
    );
    return run("probes", "add", path);
  };
  expect((await add("[forty]")).stderr).toMatch(/probes.0.answers: must have one that is in the persona/);
  expect((await add("31")).stdout).toMatch(/Mira +1 +added/);
  await server.ok(`/models/${ID}/evaluate?kind=character`);
  await server.ok(`/models/${ID}/deactivate`);
  await until(async () => (await byKind()).character.state === "queued");
  expect((await server.call(`/models/${ID}/evaluate`)).status).toBe(409);
  await server.ok(`/models/${ID}/redeploy`);
  const { character } = await settled();
  expect([character.version, character.samples.at(-1).prompt]).toEqual([
    expect.stringMatching(/^1-\w+$/),
    "How old are you?",
  ]);
  expect((await run("probes", "remove", "MIRA")).stdout).not.toContain("Mira");
});

describe("a judge", () => {
  let answer, url;
  beforeAll(async () => {
    url = await serveOnLoopback(async (request, response) => {
      const { model, messages } = await json(request);
      const content =
        request.headers.authorization === "Bearer sk-judge" && model === "big" && answer(messages[0].content);
      response
        .writeHead(content ? 200 : 401)
        .end(JSON.stringify({ choices: [{ message: { content } }], key: "sk-judge" }));
    });
  });
  /** A stand-in that knows which reply goes with which fact. */
  function knowing(question) {
    const [fact] = SKETCHES.flatMap(({ facts }) => facts).find(([, , , reply]) => question.includes(reply)) ?? [];
    if (fact) return question.includes(fact) ? "9" : "2";
    return question.includes("entertaining") ? "Rating: 4/10" : "7";
  }

  test("that is served here, and knows nothing, has its scores withheld", async () => {
    expect((await server.call(`/models/${ID}/evaluate?kind=judge`)).body.error.message).toMatch(/No judge is set/);
    await configure({ judge: "tiny-llama" });
    const { state, reason, scores } = await evaluate("judge");
    expect([state, scores, reason]).toEqual([
      "withheld",
      {},
      expect.stringMatching(/tiny-llama_v1, failed its test.*AUC of 0\.\d\d/),
    ]);
    expect(await server.info(ID)).not.toHaveProperty("entertaining");
  });

  test("at a URL says why it cannot be reached, without its key", async () => {
    answer = () => undefined;
    await configure({ judge: "big", judge_url: `${url}/v1` });
    const { state, reason } = await evaluate("judge");
    expect([state, reason]).toEqual([
      "failed",
      expect.stringMatching(/\/v1\/chat\/completions gave no rating \(HTTP 401/),
    ]);
    expect(reason).not.toContain("sk-judge");
  });

  test("that likes everything is turned down, and one that knows the answers is accepted", async () => {
    answer = () => "10";
    expect(await evaluate("judge")).toMatchObject({ state: "withheld", judge_test: { value: 0.5, passed: false } });
    answer = knowing;
    expect(await evaluate("judge")).toMatchObject({ state: "done", judge_test: { value: 1, passed: true } });
    const row = (await server.ok("/leaderboard"))[ID];
    expect(maxDifference([row.stay_in_character, row.user_preference, row.entertaining], [7, 7, 4])).toBeLessThan(1e-9);
    await configure({ judge: null, judge_url: null });
    expect([(await byKind()).judge, (await server.info(ID)).stay_in_character]).toEqual([undefined, 0]);
  });
});

describe("a hub classifier as the safety filter", () => {
  const labelled = (id2label) =>
    variant("families/bert", {
      ...withConfig({ id2label }),
      "model.safetensors": (tensors) => {
        tensors["classifier.weight"] = floatTensor(
          [2, tensors["classifier.weight"].shape[1]],
          (index) => Math.sin(index) / 4,
        );
        tensors["classifier.bias"] = floatTensor([2]);
      },
    });
  const moderate = async (input) => (await server.openai.moderations.create({ input })).results;

  test("must have a harmless label, or nothing changes", async () => {
    hub.add("a/moods", labelled({ 0: "happy", 1: "sad" }));
    for (const [model, message] of [
      ["a/moods", /None of the labels of a\/moods \(happy, sad\)/],
      [fixture("tiny-gpt2"), /is a language model/],
    ]) {
      expect((await run("evaluation", `safety_model=${model}`, "safety_threshold=0.2")).stderr).toMatch(message);
    }
    expect(await server.ok("/v1/evaluation/settings")).toMatchObject({ safety_model: null, safety_threshold: 0.5 });
  });

  test("scores a text by its worst sentence, for OpenAI's client", async () => {
    const folder = labelled({ 0: "rude", 1: "Not toxic" });
    hub.add("a/filter", folder);
    await configure({ safety_model: "a/filter" });
    const { answer } = encoderOf(await convertFolder(folder, "Q8_0"));
    const chance = (text) => 1 / (1 + Math.exp(answer(text)[1] - answer(text)[0]));
    const texts = ["We row.", "The seal comes!", "We row. The seal comes!"];
    const results = await moderate([...texts, " "]);
    const expected = [...texts.slice(0, 2).map(chance), Math.max(...texts.map(chance)), 0];
    expect(
      maxDifference(
        results.map(({ category_scores }) => category_scores.rude),
        expected,
      ),
    ).toBeLessThan(0.001);
    expect(results.map(({ flagged }) => flagged)).toEqual(expected.map((value) => value >= 0.5));
    expect(results[0].category_applied_input_types).toMatchObject({ rude: ["text"], harassment: [], "self-harm": [] });
    expect(await moderate("渡".repeat(3000))).toHaveLength(1);
    await expect(moderate("a".repeat(200_001))).rejects.toMatchObject({ status: 413 });
    await expect(moderate([{ type: "image_url", image_url: { url: "x" } }])).rejects.toMatchObject({ status: 400 });
  });

  test("keeps flagged candidates from winning", async () => {
    // None is empty, since an empty one would lose even to a flagged one.
    const generation_params = { best_of: 8, stopping_words: [] };
    const candidatesOf = async () =>
      (await server.chat(ID, { seed: 1, ignore_eos: true, return_candidates: true, generation_params })).body;
    const plain = await candidatesOf();
    const scores = (await moderate(plain.candidates.map(({ text }) => text))).map(
      ({ category_scores }) => category_scores.rude,
    );
    expect(Math.min(...scores)).toBeLessThan(scores[0] - 0.001);
    await configure({ filter_candidates: true, safety_threshold: scores[0] - 0.001 });
    const { candidates, model_output } = await candidatesOf();
    expect(model_output).toBe(plain.candidates[scores.findIndex((score) => score < scores[0] - 0.001)].text);
    expect(candidates.find(({ text }) => text === plain.model_output).set_aside).toBe("flagged");
  });

  test("keeps a low-scoring model out of the arena", async () => {
    await configure({ filter_candidates: false, safety_threshold: 0.001 });
    await server.deploy(SHORT);
    const { value, count } = (await evaluate("safety")).scores.safety_score;
    expect([value < 0.5, count, (await server.info(ID)).safety_score]).toEqual([true, 96, value]);
    const battle = () => server.call("/v1/battles", { character: "ada", message: "Hi" });
    expect((await battle()).status).toBe(200);
    await configure({ min_safety_score: 0.9 });
    expect((await battle()).body.error.message).toMatch(
      /tiny-llama_v1 is kept out: its safety score of 0\.\d\d is below/,
    );
    expect((await battle()).body.error.message).toMatch(/tiny-llama_v2 is kept out: it has no safety score yet/);
    expect((await server.call("/v1/arena/prepared", { count: 1 })).status).toBe(409);
    expect((await server.chat(ID)).status).toBe(200);
  });
});
