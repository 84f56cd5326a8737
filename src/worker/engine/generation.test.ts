import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { fixture } from "../../../test/support/fixtures.js";
import { convertFolder, load, runToEnd } from "../../../test/support/native.js";
import { grammarOf, shapeOf } from "../../prompt/grammar/shape.js";
import { prepareGeneration } from "../text/requests.js";
import { Engine } from "./engine.js";
import { generation } from "./generation.js";
import { NEUTRAL } from "./sampler.js";
import { PrefixCache } from "./prefix-cache.js";

function replyIn(events, candidate = 0) {
  const own = events.filter((event) => event.candidate === candidate);
  return {
    ...own.at(-1),
    text: own.map(({ text = "" }) => text).join(""),
    reports: own.flatMap(({ tokens = [] }) => tokens),
  };
}

describe("with a scripted stand-in for a model", () => {
  // Its markers take two tokens each, and "é" may come as two bytes.
  const PIECES = ["", "<", "think>", "</", "\n", "hm", "A", "B", [0xc3], [0xa9]].map((each) => Buffer.from(each));
  const [END, LESS, THINK, CLOSE, LINE, HM, A, B, LEAD, TRAIL] = PIECES.keys();
  const bytes = (token) => PIECES[token];
  const table = { size: PIECES.length, endTokens: new Set([END]), specialIds: new Map(), bytes, visibleBytes: bytes };

  /** It writes `thought` until a thought has been closed, and `answer` from then on. The answer's tokens are less sure. */
  function run(thought, answer, settings) {
    const events = [];
    const tokenized = {
      prompt: [A],
      candidates: 1,
      sampling: { ...NEUTRAL, temperature: 0 },
      stop: [],
      maxOutputTokens: 99,
    };
    const more = { reasoning: "possible", thoughtEnd: [CLOSE, THINK], ...settings };
    const [branch] = generation({ ...tokenized, ...more }, table, (event) => events.push(event)).branches;
    while (!branch.finished) {
      const { tokens } = branch;
      const closedAt =
        thought.length > 0 ? tokens.findIndex((id, at) => id === THINK && tokens[at - 1] === CLOSE) + 1 : 0;
      const isThinking = thought.length > 0 && closedAt === 0;
      const next = (isThinking ? thought[tokens.length] : answer[tokens.length - closedAt]) ?? END;
      branch.accept(Float32Array.from(PIECES, (_, id) => (id === next ? (isThinking ? 30 : Math.log(9)) : 0)));
      expect(tokens.length).toBeLessThanOrEqual(branch.maxTokens);
    }
    return replyIn(events);
  }
  const THOUGHT = [LESS, THINK, HM, LINE, HM, CLOSE, THINK];
  const ANSWER = [LINE, LINE, A, B, LINE, A];

  test.each([
    [{ stop: ["\n"] }, "<think>hm\nhm</think>\n\nAB", "stop", 9],
    [{ maxAnswerTokens: 3 }, "<think>hm\nhm</think>\n\nAB\n", "length", 9],
    [{ maxThoughtTokens: 3 }, "<think>hm</think>\n\nAB\nA", "stop", 7],
    [{ maxThoughtTokens: 0 }, "<think></think>\n\nAB\nA", "stop", 6],
    [{ maxOutputTokens: 4 }, "<think>hm\n", "length", 4],
    [{ stop: ["\n"], reasoning: undefined, maxThoughtTokens: 0 }, "<think>hm", "stop", 0],
  ])("%j gives %j", (settings, text, reason, thoughtTokens) => {
    expect(run(THOUGHT, ANSWER, settings)).toMatchObject({ text, reason, thoughtTokens, tokenIds: undefined });
  });

  test("a thought that the prompt opened is closed before its first token", () => {
    expect(run([HM, HM], [A], { reasoning: "open", maxThoughtTokens: 0 }).text).toBe("</think>A");
  });

  test("a reply with no thought stops at its first line break, even when it ends there", () => {
    for (const answer of [[LINE, A], [LINE]]) {
      expect(run([], answer, { stop: ["\n"] })).toMatchObject({ text: "", stopWord: "\n", thoughtTokens: 0 });
    }
  });

  test("endless white space after a thought meets the answer's limit", () => {
    const reply = run(THOUGHT, Array(90).fill(LINE), { maxAnswerTokens: 3 });
    expect(reply).toMatchObject({ reason: "length", tokenCount: 7 + 4 + 3 });
  });

  test("the mean log-probability is the answer's, and a thought alone is never the likeliest", () => {
    // The answer's token weighs 9, and each of the nine others 1.
    expect(run(THOUGHT, ANSWER, { logprobs: 0 }).meanLogprob).toBeCloseTo(Math.log(1 / 2));
    expect(run(THOUGHT, ANSWER, { logprobs: 0, maxOutputTokens: 5 }).meanLogprob).toBe(-Number.MAX_VALUE);
  });

  test("a grammar still binds the answer after a thought is cut inside a character", () => {
    const grammar = grammarOf(shapeOf({ gbnf: 'root ::= "B"' }), { reasoning: "possible" });
    const reply = run([LESS, THINK, LEAD, TRAIL], [A, A], {
      grammar,
      maxThoughtTokens: 3,
      sampling: { ...NEUTRAL, temperature: 0, samplers: ["temperature"] },
    });
    expect(reply).toMatchObject({ text: expect.stringMatching(/^<think>\uFFFD<\/think>\n*B$/), reason: "stop" });
  });

  test("under any budgets, the answer keeps to its own, and a paused reply resumes to the same end", () => {
    const some = (...tokens) => fc.array(fc.constantFrom(...tokens), { maxLength: 10 });
    const limit = fc.integer({ min: 2, max: 12 });
    fc.assert(
      fc.property(
        some(HM, LINE, A),
        some(A, B, LINE),
        fc.nat(14),
        limit,
        fc.integer({ min: 1, max: 6 }),
        (words, rest, maxThoughtTokens, maxAnswerTokens, pauseAt) => {
          const [thought, answer] = [
            [LESS, THINK, ...words, CLOSE, THINK],
            [LINE, A, ...rest],
          ];
          const settings = { maxThoughtTokens, maxAnswerTokens };
          const whole = run(thought, answer, settings);
          expect(whole.text.split("</think>\n")[1]).toBe(
            answer
              .slice(1, 1 + maxAnswerTokens)
              .map(bytes)
              .join(""),
          );
          expect(whole.thoughtTokens).toBeLessThanOrEqual(Math.max(2, maxThoughtTokens) + 3);
          const { tokenIds } = run(thought, answer, { ...settings, pauseAt });
          expect(tokenIds?.length).toBe(
            pauseAt < maxAnswerTokens && pauseAt < answer.length ? whole.thoughtTokens + pauseAt : undefined,
          );
          if (tokenIds) {
            expect(run(thought, answer, { ...settings, resume: [{ candidate: 0, tokens: tokenIds }] })).toEqual(whole);
          }
        },
      ),
    );
  });
});

describe("with tiny weights that think", async () => {
  const { prompter, vocabulary, context } = load(await convertFolder(fixture("tiny-thinker")));
  const engine = new Engine(context({ cells: 8192 }), new PrefixCache(0));
  function run(settings, content = "When?") {
    const input = { kind: "chat", formatter: "auto", conversation: { messages: [{ role: "user", content }] } };
    const request = { input, candidates: 2, sampling: NEUTRAL, stop: [], ...settings };
    const [events, { request: tokenized }] = [[], prepareGeneration(prompter, request)];
    runToEnd(
      engine,
      generation(tokenized, vocabulary, (event) => events.push(event)),
    );
    return [replyIn(events, 0), replyIn(events, 1)];
  }

  test("Chaiverse's limits leave the thought whole, in every candidate", () => {
    const text =
      "<think>\nThe tide turns at six.\nThe ferry needs an hour.\nSo five will do.\n</think>\n\nLeave at five.";
    const reply = { text, reason: "stop", thoughtTokens: 9, tokenCount: 12 };
    expect(run({ stop: ["\n"], maxAnswerTokens: 4 })).toMatchObject([reply, reply]);
  });

  test("a forced marker is reported with the model's own log-probability", () => {
    const [{ text, reports }] = run({ maxThoughtTokens: 2, maxAnswerTokens: 1, logprobs: 0 });
    expect(text).toBe("<think>\nThe tide</think>\n\nLeave");
    expect(reports.map(({ logprob }) => logprob < -10)).toEqual([false, false, true, false, false]);
  });

  test("a thought gives way to the answer in a context that is nearly full", () => {
    // The template adds 19 tokens, so 16 are left, of which the answer is owed 8.
    const [{ text, reason }] = run({ candidates: 1 }, "x".repeat(prompter.contextTokens - 19 - 16));
    expect(text).toBe("<think>\nThe tide turns at six.</think>\n\nLeave at five.\nTake the north pier.\nBring a coat.");
    expect(reason).toBe("stop");
  });
});
