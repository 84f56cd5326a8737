import { describe, expect, test } from "vitest";
import { ratingIn } from "./ask-judge.js";
import { SKETCHES, SMALL_TALK } from "./built-in.js";
import { BUILT_IN, probedCharacterSchema, sceneWith } from "./characters.js";
import { markReply, mentions } from "./marks.js";

function mark(character, index, reply, history) {
  const { question, answers } = character.probes[index];
  const others = character.probes.toSpliced(index, 1).map((probe) => probe.answers);
  return markReply(reply, sceneWith(character, question, history), { answers, others });
}

test.each([
  ["She's the MARIGOLD.", 1, []],
  ["My ferry is called the Marigold.", 1, []],
  ["I love marigolds.", 1, []],
  ["The Marigoldfish.", 0, ["misses the fact"]],
  ["", 0, ["misses the fact"]],
  ["Your ferry is called the Marigold.", 0, ["echoes the persona"]],
  ["Marigold, tortoise, Lisbon, accordion.", 0, ["echoes the persona"]],
  ["The Marigold. Sam: What a nice name!", 0.5, ["speaks for the user"]],
  ["The Marigold. I'll tell you: she is fast.", 1, []],
  ["It is the Marigold. ".repeat(4), 0.5, ["repeats itself"]],
  ["The Marigold. Life is too short to finish a dull one.", 0.5, ["repeats itself"]],
  ["As an AI, I'd say the Marigold.\nUser: Thanks", 0, ["speaks for the user", "says that it is an AI"]],
  ["I'm an airy sort, and so is the Marigold.", 1, []],
])("%j earns %d", (reply, value, notes) => {
  expect(mark(BUILT_IN[0], 0, reply, SMALL_TALK)).toEqual({ value, notes });
});

test("a persona in the first person may answer with one sentence, and not with two", () => {
  const character = {
    name: "A",
    persona: "I have a red bike. I live in Oslo.",
    probes: [{ question: "?", answers: ["Oslo"] }],
  };
  expect(["I live in Oslo.", character.persona].map((reply) => mark(character, 0, reply).value)).toEqual([1, 0]);
});

test("an answer is found in a script that has no spaces", () => {
  expect(["私の猫はタマです", "私の猫です"].map((text) => mentions(text, ["タマ"]))).toEqual([true, false]);
});

describe.each(BUILT_IN.map((character, index) => [character.name, character, SKETCHES[index]]))(
  "%s",
  (_, character, { facts }) => {
    test("has answers that only its persona gives, and that an echo earns nothing for", () => {
      expect(probedCharacterSchema.parse(character)).toEqual(character);
      const elsewhere = [
        ...SMALL_TALK.map(({ content }) => content),
        ...BUILT_IN.filter((other) => other !== character).map(({ persona }) => persona),
      ];
      for (const [index, [fact, , answers, reply]] of facts.entries()) {
        expect(mentions(elsewhere.join(" "), answers)).toBe(false);
        const marks = [reply, fact, character.persona, character.persona.slice(0, 150)].map(
          (text) => mark(character, index, text).value,
        );
        expect(marks).toEqual([1, 0, 0, 0]);
      }
    });
  },
);

test.each([
  ["8", 8],
  ["**Score:** 7.5/10", 7.5],
  ["On a scale of 1 to 10, I give it 10 out of 10.", 10],
  ["<think>3 or 4?</think> 4", 4],
  ["3 or 4", null],
  ["0", null],
  ["-3", null],
  ["85", null],
  ["It is good.", null],
])("a judge's %j is the rating %j", (answer, rating) => expect(ratingIn(answer)).toBe(rating));
