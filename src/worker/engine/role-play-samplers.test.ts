// libllama's own samplers are the reference.
import fc from "fast-check";
import koffi from "koffi";
import { expect, test } from "vitest";
import { fixture, maxDifference } from "../../../test/support/fixtures.js";
import { convertFolder, load } from "../../../test/support/native.js";
import { bind, llama } from "../llama/api.js";
import { Dry } from "./dry.js";
import { Mirostat } from "./mirostat.js";
import { NEUTRAL, Sampler } from "./sampler.js";
import { probabilitiesOf, STEPS } from "./sampler-steps.js";

const { model, vocabulary, encode } = load(await convertFolder(fixture("tiny-llama")));
const native = (name, types) => bind(`void *llama_sampler_init_${name}(${types})`);
const [apply, accept] = [
  bind("void llama_sampler_apply(void *, void *)"),
  bind("void llama_sampler_accept(void *, int32_t)"),
];

/** What a native sampler leaves of the logits, and the token that it has chosen, if it chooses. */
function applied(sampler, logits) {
  const data = koffi.alloc("uint8_t", 12 * logits.length);
  const view = new DataView(koffi.view(data, 12 * logits.length));
  logits.forEach((logit, id) => (view.setInt32(12 * id, id, true), view.setFloat32(12 * id + 4, logit, true)));
  const array = BigInt64Array.of(data, BigInt(logits.length), -1n, 0n);
  apply(sampler, array);
  const at = (place) => Number(array[0] - data) + 12 * place;
  const left = Array.from({ length: Number(array[1]) }, (_, place) => [
    view.getInt32(at(place), true),
    view.getFloat32(at(place) + 4, true),
  ]);
  koffi.free(data);
  return { ids: left.map(([id]) => id), logits: left.map(([, logit]) => logit), chosen: left[Number(array[2])]?.[0] };
}

const choicesOf = (logits) => ({ ids: [...logits.keys()], logits: logits.map((logit) => logit - Math.max(...logits)) });
function byId(choices, size) {
  const probabilities = probabilitiesOf({ logits: choicesOf(choices.logits).logits });
  return Array.from({ length: size }, (_, id) => probabilities[choices.ids.indexOf(id)] ?? 0);
}
const someLogits = fc
  .uniqueArray(fc.integer({ min: -600, max: 600 }), { minLength: 5, maxLength: 40 })
  .map((all) => all.map((each) => each / 101));

test.each([
  ["typ_p", { typical_p: 0.6 }, native("typical", "float, size_t")(0.6, 0)],
  ["xtc", { xtc_probability: 1, xtc_threshold: 0.1 }, native("xtc", "float, float, size_t, uint32_t")(1, 0.1, 0, 1)],
  ["min_p", { min_p: 0.07 }, native("min_p", "float, size_t")(0.07, 0)],
  [
    "temperature",
    { temperature: 1, dynatemp_range: 0.6, dynatemp_exponent: 1.5 },
    native("temp_ext", "float, float, float")(1, 0.6, 1.5),
  ],
])("%s leaves the same probabilities", (step, settings, sampler) => {
  fc.assert(
    fc.property(someLogits, (logits) => {
      const ours = STEPS[step](choicesOf(logits), settings, () => 0);
      expect(maxDifference(byId(ours, logits.length), byId(applied(sampler, logits), logits.length))).toBeLessThan(
        1e-4,
      );
    }),
  );
});

test.each([
  [1, native("mirostat", "int32_t, uint32_t, float, float, int32_t")(300, 1, 3, 0.3, 100)],
  [2, native("mirostat_v2", "uint32_t, float, float")(1, 3, 0.3)],
])("Mirostat %i keeps the same tokens, step after step", (version, sampler) => {
  const ours = new Mirostat({ mirostat: version, mirostat_tau: 3, mirostat_eta: 0.3 });
  const sizes = Array.from({ length: 40 }, (_, step) => {
    const logits = Array.from(
      { length: 300 },
      (_, id) => -(1.1 + (step % 5) / 10) * Math.log(1 + ((7 * id + step) % 300)),
    );
    const [theirs, kept] = [applied(sampler, logits), ours.narrow(choicesOf(logits), 300)];
    expect(kept.ids.toSorted()).toEqual(theirs.ids.toSorted());
    ours.observe(byId(kept, 300)[theirs.chosen]);
    return kept.ids.length;
  });
  expect(new Set(sizes).size).toBeGreaterThan(5);
});

test("DRY gives the same penalties", () => {
  const init = native("dry", "void *, float, float, int32_t, int32_t, const char **, size_t");
  const tokens = ["a", "b", ":"].map((text) => encode(text).at(-1));
  let penalized = 0;
  fc.assert(
    fc.property(
      fc.array(fc.constantFrom(...tokens, ...tokens.slice(0, 2)), { maxLength: 40, size: "max" }),
      fc.constantFrom(8, 100),
      (history, window) => {
        const sampler = init(llama.modelVocab(model.pointer), 0.8, 1.75, 2, window, [":"], 1);
        for (const token of history) accept(sampler, token);
        const dry = { ...NEUTRAL, dry_multiplier: 0.8, dry_penalty_last_n: window, dry_sequence_breakers: [":"] };
        const ours = new Dry(dry, (token) => vocabulary.text([token]), history).penalties();
        const theirs = applied(sampler, Array(vocabulary.size).fill(0)).logits;
        expect(
          maxDifference(
            theirs.map((_, id) => -(ours.get(id) ?? 0)),
            theirs,
          ),
        ).toBeLessThan(0.01);
        penalized += ours.size;
      },
    ),
  );
  expect(penalized).toBeGreaterThan(10);
});

const drawn = (settings, logits, restriction) =>
  new Set(
    Array.from({ length: 200 }, (_, seed) =>
      new Sampler({ ...NEUTRAL, ...settings }, `${seed}`, { prompt: [0, 1], bias: new Map() }).sample(
        Float32Array.from(logits),
        restriction,
      ),
    ),
  );

test("the order of the steps, and the repetition penalty's window, are kept to", () => {
  const hot = { temperature: 10, min_p: 0.5 };
  expect([drawn(hot, [2, 0]), drawn({ ...hot, samplers: ["min_p", "temperature"] }, [2, 0])]).toEqual([
    new Set([0, 1]),
    new Set([0]),
  ]);
  const greedy = { temperature: 0, repetition_penalty: 3 };
  expect([drawn(greedy, [4, 5, 2]), drawn({ ...greedy, repeat_last_n: 1 }, [4, 5, 2])]).toEqual([
    new Set([2]),
    new Set([0]),
  ]);
});

test("a restriction comes before top-k, and one that leaves nothing is an error", () => {
  const logits = [...Array(30).keys()];
  expect(drawn({ top_k: 2 }, logits, { refuses: (id) => id > 3 })).toEqual(new Set([2, 3]));
  expect(drawn({ top_k: 1 }, logits, { allowed: Uint8Array.from(logits, (id) => id < 5) })).toEqual(new Set([4]));
  expect(() => drawn({}, logits, { refuses: () => true })).toThrow(/leave no token/);
});
