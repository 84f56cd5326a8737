import { digestOf } from "../../blobs/digest.js";
import { SMALL_TALK } from "./built-in.js";
import { BUILT_IN, sceneWith } from "./characters.js";
import { type Evaluator, type Sample, sampleReplies, type EvaluationScore, scoreOf } from "./evaluator.js";
import { markReply } from "./marks.js";

const REPLIES = 3;
const LATE = "late in the chat";

/** Asks for facts that only the persona holds, both at once and after a long chat. */
export const stayInCharacter: Evaluator = {
  version: ({ characters }) => (characters.length === 0 ? "1" : `1-${digestOf(characters).slice(0, 8)}`),

  async run({ model, characters, expect, step }) {
    const questions = [...BUILT_IN, ...characters].flatMap((character) =>
      [[], SMALL_TALK].flatMap((history) => character.probes.map((probe) => ({ character, history, probe }))),
    );
    expect(questions.length);
    const samples: Sample[] = [];
    for (const [seed, { character, history, probe }] of questions.entries()) {
      const scene = sceneWith(character, probe.question, history);
      const others = character.probes.filter((other) => other !== probe).map(({ answers }) => answers);
      for (const reply of await step((slot) => sampleReplies(slot, model, scene, { count: REPLIES, seed }))) {
        const { value, notes } = markReply(reply, scene, { answers: probe.answers, others });
        if (history.length > 0) notes.unshift(LATE);
        samples.push({ character: character.name, prompt: probe.question, reply, value, notes });
      }
    }
    const outOfTen = (items: Sample[]): EvaluationScore => scoreOf(items, ({ value }) => value ?? 0, 10);
    const asked = (isLate: boolean): Sample[] => samples.filter(({ notes }) => notes.includes(LATE) === isLate);
    return {
      scores: { stay_in_character: outOfTen(samples), at_once: outOfTen(asked(false)), late: outOfTen(asked(true)) },
      samples,
    };
  },
};
