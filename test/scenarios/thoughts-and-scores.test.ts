// Voters, stops, limits and rewards get a reply's answer, and a reward model reads what it is said to read.
import { beforeAll, describe, expect, test } from "vitest";
import { fixture, floatTensor, variant } from "../support/fixtures.js";
import {
  ANSWER,
  battleOf,
  deployAll,
  deployBlend,
  PERSONA,
  QUESTION,
  ROUTES,
  THOUGHT,
  WHOLE_LIST,
} from "../support/replies.js";
import { startPaddock } from "../support/server.js";

const REWARD = fixture("tiny-reward-1");
const END_OF_TURN = 2;
const scripted = (name) => (generation_params, more) => ({ model_repo: fixture(name), generation_params, ...more });
const [thinker, lister, hesitant] = ["tiny-thinker", "tiny-lister", "tiny-hesitant"].map(scripted);
const deploy = async (submission) => (await server.deploy(submission)).submission_id;
const scored = async (model, more) =>
  (await ROUTES.openai(server, model, { seed: 1, return_candidates: true, ...more })).body;
let server;

beforeAll(async () => {
  server = await startPaddock();
  await server.ok("/v1/arena/settings", { auto_retire: false }, "PATCH");
});

describe("a model that thinks", () => {
  let rival;
  beforeAll(async () => void (rival = await deploy(thinker())));

  test.each([
    ["by default", thinker(), ANSWER],
    ["under a lock", thinker({}, { lock_settings: true }), ANSWER],
    ["in plain lines", thinker({}, { formatter: "pygmalion" }), "Leave at five."],
    ["with stop words that its thought holds", thinker({ stopping_words: ["tide", "\n"] }), "Leave at five."],
  ])("gives voters and clients its answer %s", async (_, submission, text) => {
    const model = await deploy(submission);
    expect((await battleOf(server, [model, rival]))[0].text).toBe(text);
    for (const [name, route] of Object.entries(ROUTES)) {
      expect(await route(server, model), name).toMatchObject({ text, thought: THOUGHT });
    }
  });

  test("has its own limit counted on the answer, and a request's on both", async () => {
    const model = await deploy(thinker({ max_output_tokens: 4 }));
    const text = "Leave at five.\nTake the north pier.";
    expect(await ROUTES.openai(server, model)).toMatchObject({ text, thought: THOUGHT });
    expect((await battleOf(server, [model, rival]))[0].text).toBe(text);
    // The thought has nine tokens, with its tags and the blank line.
    expect(await ROUTES.openai(server, rival, { max_tokens: 11 })).toMatchObject({
      text: "Leave at five.",
      body: { choices: [{ finish_reason: "length" }], usage: { completion_tokens: 11 } },
    });
    const { usage } = await server.openai.responses.create({ model: rival, input: "Hi" });
    expect(usage.output_tokens_details.reasoning_tokens).toBe(9);
  });

  test("still answers once its thought's budget is spent", async () => {
    const { text, thought } = await ROUTES.openai(server, await deploy(thinker({ max_thinking_tokens: 3 })));
    // Whether the opening tag counts is left open.
    expect([text, thought]).toEqual([ANSWER, expect.stringMatching(/^The tide turns at six\.(\nThe ferry)?$/)]);
  });

  test("can be submitted with its thinking off", async () => {
    const model = await deploy(thinker({ thinking: false }));
    for (const [name, route] of Object.entries(ROUTES)) {
      const { prompt, text, thought } = await route(server, model);
      expect([prompt.endsWith("<think>\n\n</think>\n\n"), text, thought ?? ""], name).toEqual([true, ANSWER, ""]);
    }
  });

  test("is scored on its answer alone", async () => {
    const rewarded = await deploy(thinker({ best_of: 2 }, { reward_repo: REWARD }));
    const blend = await deployBlend(server, { submissions: [rival, rewarded], num_samples: 2, reward_repo: REWARD });
    for (const model of [rewarded, blend]) {
      const { candidates, choices } = await scored(model);
      expect(candidates.map(({ text }) => text)).toEqual([ANSWER, ANSWER]);
      for (const { reward_input } of candidates) {
        expect([reward_input.endsWith(`Assistant: ${ANSWER}`), /think|tide/.test(reward_input)]).toEqual([true, false]);
      }
      expect(choices[0].message).toMatchObject({ content: ANSWER, reasoning_content: THOUGHT });
    }
  });
});

test.each([
  ["writes nothing", scripted("tiny-silent")()],
  ["only thinks", thinker({ stopping_words: ["Leave"] })],
])("the stress check fails a model that %s", async (_, submission) => {
  expect(await server.submit(submission)).toMatchObject({
    status: "failed",
    error: { code: "check_failed", message: expect.stringMatching(/empty/i) },
  });
});

describe("a reward model", () => {
  const SHORT = { best_of: 2, max_output_tokens: 2 };

  test("reads the question beside a candidate that outgrows its window, and the reply says that it was cut", async () => {
    const model = await deploy(lister({ best_of: 2 }, { reward_repo: REWARD }));
    const [one, other] = [await scored(model), await scored(model, { question: "Who are you?" })];
    const scoreOf = ({ candidates }) => candidates.find(({ text }) => text === one.candidates[0].text).score;
    expect(Math.abs(scoreOf(one) - scoreOf(other)), "what the question changes").toBeGreaterThan(1e-3);
    for (const { text, reward_input, reward_cut } of one.candidates) {
      expect(text).toMatch(WHOLE_LIST);
      expect([reward_input.includes(QUESTION), reward_input.includes(text), reward_cut]).toEqual([true, false, true]);
    }
    expect(one.warnings).toEqual([expect.stringMatching(/reward/i)]);

    const short = await scored(model, { max_tokens: 2 });
    expect([short.candidates.map(({ reward_cut }) => reward_cut), short.warnings ?? []]).toEqual([[false, false], []]);
  });

  test("reads its own chat template, with the candidate as a finished turn, unless a formatter is given", async () => {
    const reward_repo = variant("tiny-reward-1", {
      "chat_template.jinja":
        "{% for m in messages %}[{{ m.role }}] {{ m.content }}<|endoftext|>{% endfor %}" +
        "{% if add_generation_prompt %}[assistant] {% endif %}",
    });
    const { own, given } = await deployAll(server, {
      own: lister(SHORT, { reward_repo }),
      given: lister(SHORT, { reward_repo, reward_formatter: "pygmalion" }),
    });
    const [first] = (await scored(own)).candidates;
    expect(first.reward_input).toBe(
      `[system] ${PERSONA}<|endoftext|>[user] ${QUESTION}<|endoftext|>[assistant] ${first.text}<|endoftext|>`,
    );
    const [second] = (await scored(given)).candidates;
    expect(second.reward_input).toBe(
      `Assistant's Persona: ${PERSONA}\n####\nUser: ${QUESTION}\nAssistant: ${second.text}`,
    );
  });

  test("that classifies pairs gets its separator before the candidate", async () => {
    const model = await deploy(lister(SHORT, { reward_repo: fixture("families/bert") }));
    const [{ reward_input }] = (await scored(model)).candidates;
    expect(reward_input).toMatch(/When do we leave\?\s*\[SEP\]\s*Steps to \w+:/);
  });
});

describe("an empty candidate wins only when all are empty", () => {
  let ids;
  beforeAll(async () => {
    // The tiny reward model, with its sign turned, likes an empty reply best.
    const reward_repo = variant("tiny-reward-1", {
      "model.safetensors": (tensors) => {
        const { shape, data } = tensors["score.weight"];
        tensors["score.weight"] = floatTensor(shape, (index) => -data.readFloatLE(4 * index));
      },
    });
    // So many that the stress check never meets only empty ones.
    ids = await deployAll(server, {
      likelihood: hesitant({ best_of: 16 }),
      "a reward": hesitant({ best_of: 16 }, { reward_repo }),
      "early rejection": hesitant({ best_of: 16, early_rejection_tokens: 1 }, { reward_repo }),
    });
    const submissions = [ids.likelihood, ids["a reward"]];
    ids["a reward blend"] = await deployBlend(server, { submissions, num_samples: 16, reward_repo });
  });

  test.each(["likelihood", "a reward", "early rejection", "a reward blend"])("under %s", async (scorer) => {
    for (const seed of [1, 2, 3]) {
      const { candidates, choices } = await scored(ids[scorer], { seed });
      expect(candidates.map(({ text }) => text)).toContain("");
      expect(choices[0].message.content).toMatch(/^We \w+ and \w+, then \w+\.$/);
    }
    const silenced = await scored(ids[scorer], { logit_bias: { [END_OF_TURN]: 100 } });
    expect(silenced.choices[0].message.content).toBe("");
  });
});
