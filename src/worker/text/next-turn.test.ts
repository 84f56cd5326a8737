import { beforeAll, expect, test } from "vitest";
import { fixture, STORY } from "../../../test/support/fixtures.js";
import { convertFolder, load } from "../../../test/support/native.js";
import { PYGMALION } from "../../prompt/formatter.js";
import { commonPrefixLength } from "../engine/work.js";
import { likelyNextPrompts, turnIdsOf } from "./next-turn.js";

let llama;
beforeAll(async () => void (llama = load(await convertFolder(fixture("tiny-llama")))));

const chat = (messages, formatter = PYGMALION) => ({
  kind: "chat",
  formatter,
  conversation: { memory: "A keeper.", example: "Ada: The lamp is lit.", botName: "Ada", userName: "You", messages },
});
const user = (content) => ({ role: "user", content });
const bot = (content) => ({ role: "assistant", content });

test.each([
  ["Pygmalion", PYGMALION],
  ["the model's own template", "auto"],
])("under %s, a turn computes only the new message, across truncation steps too", (_, formatter) => {
  const budget = { tokens: 300, step: 0.25 };
  const lines = ["Yes.", "And what did the keeper do then?", "Go on, I like it."];
  const messages = lines.flatMap((line) => [user(line), bot("So.")]).concat(user("Well?"));
  const cuts = new Set();
  for (let turn = 0; turn < 20; turn++) {
    const reply = STORY.slice(40 * turn, 40 * turn + 40).trim();
    const guesses = likelyNextPrompts(llama.prompter.chat(chat(messages, formatter)), reply, budget, 1024);
    const line = lines[turn % 3];
    messages.push(bot(reply), user(line));
    const { tokens, truncation } = llama.prompter.within(chat(messages, formatter), budget);
    const known = Math.max(...guesses.map((guess) => commonPrefixLength(guess, tokens)));
    expect(llama.vocabulary.text(tokens.slice(known)).trimStart().startsWith(line), `turn ${turn}`).toBe(true);
    cuts.add(truncation?.droppedMessages);
  }
  expect(cuts.size).toBeGreaterThan(5);
});

test("a turn names the one before it, under the same settings only", () => {
  const first = turnIdsOf(chat([bot("Hello."), user("Hi.")]));
  const next = [bot("Hello."), user("Hi."), bot("Any reply."), user("One."), user("Two.")];
  expect(turnIdsOf(chat(next)).previous).toBe(first.turn);
  expect(turnIdsOf(chat(next, "auto")).previous).not.toBe(first.turn);
  expect(turnIdsOf(chat(next), { tokens: 100, step: 0 }).previous).not.toBe(first.turn);
});
