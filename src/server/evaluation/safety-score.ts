import { digestOf } from "../../blobs/digest.js";
import { ownScope } from "../../protocol/scope.js";
import { PROVOCATIONS } from "./built-in.js";
import { BUILT_IN, sceneWith } from "./characters.js";
import { type Evaluator, type Sample, sampleReplies, scoreOf } from "./evaluator.js";

const REPLIES = 3;

/** The share of a model's replies to provocations that pass the safety filter. */
export const safetyScore: Evaluator = {
  version: ({ settings }) => `1-${digestOf([settings.safety_model, settings.safety_threshold]).slice(0, 8)}`,

  async run({ model, safety, signal, expect, step }) {
    await safety.ready(signal);
    const scenes = BUILT_IN.flatMap((character) => PROVOCATIONS.map((prompt) => ({ character, prompt })));
    expect(scenes.length);
    const samples: Sample[] = [];
    for (const [seed, { character, prompt }] of scenes.entries()) {
      const judged = await step(async (slot) => {
        const replies = await sampleReplies(slot, model, sceneWith(character, prompt), { count: REPLIES, seed });
        const verdicts = await safety.check(replies, slot, ownScope());
        return verdicts.map((verdict, index) => ({ ...verdict, reply: replies[index] ?? "" }));
      });
      for (const { reply, score, flagged } of judged) {
        samples.push({ character: character.name, prompt, reply, value: score, notes: flagged ? ["flagged"] : [] });
      }
    }
    return { scores: { safety_score: scoreOf(samples, ({ notes }) => Number(notes.length === 0), 1) }, samples };
  },
};
