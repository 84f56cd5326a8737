// The engine and the server, on published weights.
import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { modelFolder, seededRewardFolder } from "../../bench/models.js";
import { PYGMALION } from "../../src/prompt/formatter.js";
import { Engine } from "../../src/worker/engine/engine.js";
import { PrefixCache } from "../../src/worker/engine/prefix-cache.js";
import { headOf, scoring } from "../../src/worker/engine/scoring.js";
import { logOf, workerPids } from "../support/api.js";
import { fixture, maxDifference, readJson, scratch, until } from "../support/fixtures.js";
import {
  afterInterruptedLookahead,
  convertFolder,
  freshLogits,
  load,
  runToEnd,
  scriptedWork,
} from "../support/native.js";
import { serve } from "../support/processes.js";

const EXPECTED = readJson(fixture("real-expected.json"));
const SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct";

describe.each([SMOLLM, "openai-community/gpt2"])("%s as F16", (name) => {
  let model;
  beforeAll(async () => void (model = load(await convertFolder(await modelFolder(name), "F16"))));

  test("on turn 10, cached state gives a fresh run's logits", () => {
    const { storyTokens } = EXPECTED[name];
    const engine = new Engine(model.context(), new PrefixCache(1e9));
    let work;
    for (let turn = 0; turn < 10; turn++) {
      const start = 40 * turn;
      work = scriptedWork(storyTokens.slice(0, start + 28), [
        Array(12).fill(13),
        storyTokens.slice(start + 28, start + 40),
      ]);
      expect(runToEnd(engine, work).cachedTokens).toBe(Math.max(0, start - 1));
    }
    const fresh = freshLogits(model.context(), storyTokens.slice(0, 399))[398];
    const difference = maxDifference(work.branches[1].outputs.at(-1), fresh);
    console.log(`${name}: cached and fresh logits differ by at most ${difference}`);
    // F16 rounding, which depends on the batch. GPT-2's logits are near -100, where F16's own step is 0.06.
    expect(difference).toBeLessThan(0.2);
  });

  test("state that was prepared ahead, with interruptions, gives a fresh run's logits", () => {
    const story = EXPECTED[name].storyTokens;
    const { cachedTokens, logits } = afterInterruptedLookahead(
      model.context(),
      story.slice(0, 380),
      story.slice(0, 400),
    );
    const difference = maxDifference(logits, freshLogits(model.context(), story.slice(0, 400))[399]);
    console.log(`${name}: prepared and fresh logits differ by at most ${difference}`);
    expect(cachedTokens).toBe(380);
    expect(difference).toBeLessThan(0.2);
  });
});

describe("with a distilgpt2 reward model as F16", () => {
  let folder, score;
  beforeAll(async () => {
    folder = await seededRewardFolder("distilbert/distilgpt2");
    const { model, encode, context } = load(await convertFolder(folder, "F16"));
    const engine = new Engine(context(), new PrefixCache(0));
    score = (texts) => {
      let scores;
      runToEnd(
        engine,
        scoring({ texts: texts.map(encode) }, headOf(model), (event) => (scores = event.scores)),
      );
      return scores;
    };
  });

  test("scores are within 0.05 of transformers'", () => {
    const { context, replies, scores } = EXPECTED.reward;
    const difference = maxDifference(score(replies.map((reply) => `${context} ${reply}`)), scores);
    console.log(`Rewards differ by at most ${difference}`);
    expect(difference).toBeLessThan(0.05);
  });

  describe("and paddock serve", () => {
    let server, args;
    beforeAll(async () => {
      args = [SMOLLM, "--data", scratch()];
      server = await serve(args);
      await until(() => /curl|paddock:/.test(server.stdout + server.stderr), 800_000);
    });

    test("the openai client holds a streamed chat", async () => {
      const messages = [...EXPECTED.chat];
      const turn = async () => {
        const stream = server.openai.chat.completions.stream({
          model: SMOLLM,
          messages,
          temperature: 0,
          max_tokens: 100,
          stream_options: { include_usage: true },
        });
        const { choices, usage } = await stream.finalChatCompletion();
        messages.push({ role: "assistant", content: choices[0].message.content });
        return usage;
      };
      const first = await turn();
      expect(first.prompt_tokens).toBe(EXPECTED[SMOLLM].chatPromptTokens);
      messages.push({ role: "user", content: "What is the capital of France?" });
      expect((await turn()).prompt_tokens_details.cached_tokens).toBeGreaterThanOrEqual(first.total_tokens - 1);
      expect(messages.at(-1).content).toContain("Paris");
    });

    test("other settings reuse the artifact and the worker, and the best candidate wins", async () => {
      const first = await server.info(SMOLLM);
      const second = await server.deploy({
        model_repo: SMOLLM,
        reward_repo: folder,
        reward_quantization: "F16",
        formatter: "pygmalion",
      });
      expect(logOf(second)).not.toContain("Downloading");
      expect(workerPids(second)[0]).toBe(workerPids(first)[0]);
      expect(second.formatter).toEqual(PYGMALION);

      const { body } = await server.chat(second.submission_id, { seed: 1, return_candidates: true });
      const alone = body.candidates.map(({ reward_input }) => score([reward_input])[0]);
      expect(
        maxDifference(
          body.candidates.map((candidate) => candidate.score),
          alone,
        ),
      ).toBeLessThan(0.05);
      expect(body.candidates).toHaveLength(4);
      expect(body.candidates.find(({ text }) => text === body.model_output).score).toBe(
        Math.max(...body.candidates.map((each) => each.score)),
      );
    });

    test("a second start downloads and converts nothing", async () => {
      const artifacts = join(args[2], "artifacts");
      const files = () => readdirSync(artifacts).map((file) => [file, statSync(join(artifacts, file)).mtimeMs]);
      const before = files();
      server.child.kill();
      expect(await server.exited).toBe(0);
      server = await serve(args);
      await expect.poll(() => server.stdout).toContain("curl");
      expect((await server.chat(SMOLLM)).status).toBe(200);
      expect([server.stderr, files()]).toEqual(["", before]);
    });
  });
});
