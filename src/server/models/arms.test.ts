import fc from "fast-check";
import { expect, test } from "vitest";
import { armsInOrder, toArms, withShare } from "./arms.js";

const USERS = Array.from({ length: 4000 }, (_, index) => `user-${index}`);
const armOf = (arms, user) => armsInOrder("app", arms, user)[0];

test("users split by weight", () => {
  const arms = toArms([
    ["a", 7],
    ["b", 2],
    ["c", 1],
    ["d", 0],
  ]);
  const shares = ["a", "b", "c", "d"].map(
    (model) => USERS.filter((user) => armOf(arms, user) === model).length / USERS.length,
  );
  for (const [index, share] of [0.7, 0.2, 0.1, 0].entries()) expect(Math.abs(shares[index] - share)).toBeLessThan(0.02);
});

test("raising one model's share moves users only to that model", () => {
  const weights = fc.array(fc.integer({ min: 1, max: 100 }), { minLength: 1, maxLength: 4 });
  fc.assert(
    fc.property(weights, fc.integer({ min: 1, max: 50 }), fc.integer({ min: 51, max: 100 }), (given, low, high) => {
      const before = withShare(toArms(given.map((weight, index) => [`m${index}`, weight])), "new", low);
      const after = withShare(before, "new", high);
      expect(after.reduce((sum, { weight }) => sum + weight, 0)).toBeCloseTo(100, 6);
      for (const user of USERS.slice(0, 20)) expect(["new", armOf(before, user)]).toContain(armOf(after, user));
    }),
  );
});
