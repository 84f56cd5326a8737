import fc from "fast-check";
import { expect, test } from "vitest";
import { ReplyStream } from "./reply-stream.js";

function run(tokens, options) {
  const stream = new ReplyStream({ stop: [], dropLeadingSpaces: false, ...options });
  const pieces = [];
  for (const [index, token] of tokens.entries()) {
    pieces.push(stream.push(Buffer.from(token), index));
    if (pieces.at(-1).stopped) return pieces;
  }
  return [...pieces, stream.end()];
}
const texts = (pieces) => pieces.map((piece) => piece.text);

test("text is held back only while it may become a stop word", () => {
  expect(texts(run(["a\n", "Yo", "ga\nY", "ou:x"], { stop: ["\nYou:"] }))).toEqual(["a", "", "\nYoga", ""]);
});

test("the tokens of a stop word are not reported", () => {
  expect(run(["a", "b<", "/", ">"], { stop: ["</>"] }).flatMap((piece) => piece.notes)).toEqual([0, 1]);
});

test("invalid and unfinished UTF-8 become replacement characters", () => {
  expect(texts(run([[0xff], "a", [0xf0, 0x9f]])).join("")).toBe("\uFFFDa\uFFFD");
});

test("only leading spaces are dropped", () => {
  expect(texts(run([" ", " a", " b"], { dropLeadingSpaces: true })).join("")).toBe("a b");
});

test("however the bytes are split, the reply is the text up to its stop word", () => {
  const text = (constraints) => fc.string({ unit: fc.constantFrom("a", "b", "é", "😀", "\uFEFF"), ...constraints });
  fc.assert(
    fc.property(
      text({ maxLength: 30, size: "max" }),
      text({ minLength: 1, maxLength: 4 }),
      fc.infiniteStream(fc.nat(5)),
      (whole, word, sizes) => {
        const tokens = [];
        for (let rest = Buffer.from(whole); rest.length > 0; rest = rest.subarray(tokens.at(-1).length)) {
          tokens.push(rest.subarray(0, sizes.next().value));
        }
        const pieces = run(tokens, { stop: [word] });
        expect(texts(pieces).join("")).toBe(whole.split(word)[0]);
        expect(pieces.at(-1).stopped).toBe(whole.includes(word));
        expect(texts(pieces).every((piece) => piece.isWellFormed())).toBe(true);
      },
    ),
  );
});
