import { expect, test } from "vitest";
import { z } from "zod";
import { readStored } from "./json.js";

const read = (text) => readStored(z.object({ turns: z.array(z.int()) }), "battles.scene", "b1", text);

test("a stored value is read through its schema", () => {
  expect(read('{"turns":[1]}')).toEqual({ turns: [1] });
  expect(read(null)).toBeUndefined();
});

test.each([
  ['{"turns":[1,"2"]}', "turns.1: Invalid input: expected number, received string"],
  ["null", "the value: Invalid input: expected object, received null"],
  ['{"key":"secret', "it is not JSON"],
])("%s is refused with its place and the remedy", (text, problem) => {
  expect(() => read(text)).toThrow(`in battles.scene, in the row "b1" (${problem}). Restore a backup`);
});
