import fc from "fast-check";
import { expect, test } from "vitest";
import { languageCode, languageName } from "../../audio/languages.js";
import { sentencesIn } from "./phonemes.js";
import { speakerOf } from "./piper.js";

test("sentences keep every word, and none is longer than a voice can take", () => {
  const word = fc.constantFrom("word", "end.", "so,", "3.50", "😀", "\n", "x".repeat(900));
  const property = fc.property(fc.array(word, { maxLength: 300, size: "max" }), (words) => {
    const sentences = sentencesIn(words.join(" "));
    expect(sentences.join("").replace(/\s/g, "")).toBe(words.join("").replace(/\s/g, ""));
    expect(sentences.filter((each) => [...each].length > 401)).toEqual([]);
  });
  fc.assert(property, { seed: 1, numRuns: 40 });
});

test("a speaker is named, numbered or one of OpenAI's", () => {
  const voice = { num_speakers: 3, speaker_id_map: { Ada: 0, Bo: 1, 1: 2 } };
  expect(["bo", "1", "0", "alloy", undefined].map((name) => speakerOf(voice, name))).toEqual([1, 2, 0, 0, 0]);
  expect(() => speakerOf(voice, "3")).toThrow(/no speaker "3".*Ada, Bo/);
});

test("a language is a code, a locale or a name", () => {
  expect(["DE", "pt-BR", "French", "auto", "jv"].map(languageCode)).toEqual(["de", "pt", "fr", undefined, "jw"]);
  expect(languageName("en")).toBe("english");
  expect(() => languageCode("xx")).toThrow(/does not know/);
});
