import { expect, test } from "vitest";
import { NEUTRAL } from "../engine/sampler.js";
import { generate } from "./generation.js";

const THINKER = ["<think>", "\n", "One.", "\nTwo.", "</think>", "\n\n", "Yes", ",", " go.", "\nNow."];
const CHAT = { kind: "chat", formatter: "auto", conversation: { messages: [{ role: "user", content: "Go?" }] } };

/** Asks a stand-in back end, which writes `script` a token at a time and obeys the stop words and the limit that it is sent. */
async function ask(script, settings) {
  const sent = [];
  async function* write({ stop, maxOutputTokens }) {
    sent.push({ stop, maxOutputTokens });
    for (const [index, token] of script.entries()) {
      if (stop.some((word) => token.includes(word))) return;
      yield { bytes: Buffer.from(token), reason: index + 1 === maxOutputTokens ? "length" : undefined };
      if (index + 1 === maxOutputTokens) return;
    }
  }
  const request = { input: CHAT, candidates: 1, sampling: NEUTRAL, stop: [], ...settings };
  const events = [];
  for await (const event of generate(write, "stand-in", request, new AbortController().signal)) events.push(event);
  return { ...events.at(-2), sent, text: events.map(({ text = "" }) => text).join("") };
}

test("a back end that does not think is asked once, with the answer's stop words and limit", async () => {
  expect(await ask(THINKER.slice(6), { stop: ["\n"], maxAnswerTokens: 2, maxThoughtTokens: 0 })).toMatchObject({
    ...{ text: "Yes,", reason: "length", thoughtTokens: 0 },
    sent: [{ stop: ["\n"], maxOutputTokens: 2 }],
  });
});

test.each([
  [{ stop: ["\n"] }, 9, "stop", 2],
  [{ maxAnswerTokens: 2 }, 8, "length", 2],
  [{ maxThoughtTokens: 2 }, 3, "length", 1],
  [{ maxOutputTokens: 3, maxAnswerTokens: 64 }, 3, "length", 1],
  [{}, 10, "stop", 1],
])("with %j, a thinking back end's reply has %i tokens", async (settings, tokens, reason, requests) => {
  const reply = await ask(THINKER, settings);
  expect(reply).toMatchObject({ text: THINKER.slice(0, tokens).join(""), reason, thoughtTokens: Math.min(6, tokens) });
  expect(reply.sent).toHaveLength(requests);
});

test("a back end that stops inside a thought before it shows any is asked again, with only special tokens as stops", async () => {
  const reply = await ask(["<think>\nOne.", "</think>", "Yes"], { stop: ["\n", "<|im_end|>", "</think>"] });
  expect(reply.text).toBe("<think>\nOne.</think>Yes");
  expect(reply.sent.at(-1)).toEqual({ stop: ["<|im_end|>"] });
});

test("a raw completion has no thought", async () => {
  expect((await ask(THINKER, { input: { kind: "text", text: "Go?" }, stop: ["\n"] })).text).toBe("<think>");
});
