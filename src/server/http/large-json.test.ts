import fc from "fast-check";
import { expect, test } from "vitest";
import { largeJson } from "./large-json.js";

test("it writes what JSON.stringify does", async () => {
  const item = fc.oneof(fc.jsonValue({ maxDepth: 2 }), fc.constantFrom(undefined, new Date(0)));
  const long = fc
    .array(item, { minLength: 1, maxLength: 5 })
    .chain((items) =>
      fc
        .integer({ min: 0, max: 320 })
        .map((length) => Array.from({ length }, (_, index) => items[index % items.length])),
    );
  await fc.assert(
    fc.asyncProperty(item, long, async (one, list) => {
      for (const value of [
        list,
        [{ one, list, byKey: Object.fromEntries(list.map((each, key) => [`k${key}`, each])) }],
      ]) {
        expect((await largeJson(value)).toString()).toBe(JSON.stringify(value));
      }
    }),
    { numRuns: 50 },
  );
});
