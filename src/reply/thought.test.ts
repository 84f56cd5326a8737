import fc from "fast-check";
import { expect, test } from "vitest";
import { ReplyParts } from "./parts.js";
import { ReplyStream } from "./reply-stream.js";

const unit = fc.constantFrom("<think>", "</think>", "<", "</th", "\n", " ", "\u2003", "a", "é");

test("however a reply is cut, a stop word ends only what the reader of parts calls its content", () => {
  fc.assert(
    fc.property(
      fc.constantFrom("", "<think>", "\n<think>"),
      fc.string({ unit, maxLength: 16, size: "max" }),
      fc.constantFrom("open", "possible", undefined),
      fc.constantFrom("\n", "\na", "a", "</think>"),
      fc.infiniteStream(fc.nat(9)),
      (start, rest, reasoning, word, sizes) => {
        const whole = start + rest;
        const reader = new ReplyParts({ reasoning });
        const parts = [...reader.push(whole), ...reader.end()];
        const answer = parts.flatMap(({ type, text }) => (type === "content" ? text : [])).join("");

        const stream = new ReplyStream({ stop: [word], dropLeadingSpaces: false, reasoning });
        const pieces = [];
        for (let left = Buffer.from(whole); !pieces.at(-1)?.stopped;) {
          const size = sizes.next().value;
          pieces.push(left.length > 0 ? stream.push(left.subarray(0, size)) : stream.end());
          if (left.length === 0) break;
          left = left.subarray(size);
        }
        const before = whole.slice(0, whole.length - answer.length);
        expect(pieces.map(({ text }) => text).join("")).toBe(before + answer.split(word)[0]);
        expect(pieces.at(-1).stopped).toBe(answer.includes(word));
      },
    ),
    { numRuns: 2000 },
  );
});
