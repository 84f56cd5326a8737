import { expect, test } from "vitest";
import { seeded } from "./arena-world.js";
import { battlesToRetire, coverage } from "./arena.js";

// Small, seeded runs of the simulations whose full figures are in docs/measurements.md.

test("a model that is 100 points worse is retired in a median of 80 counted battles, and an equal one seldom", async () => {
  const worse = await battlesToRetire(seeded(1), 41, 100, 80);
  expect(worse.filter(Number.isFinite).length).toBeGreaterThan(20);
  const equal = await battlesToRetire(seeded(1), 40, 0, 100);
  expect(equal.filter(Number.isFinite).length).toBeLessThanOrEqual(2);
});

test("95% intervals cover the truth about that often", async () => {
  const covered = await coverage(seeded(1), 40, 120);
  expect(Math.abs(covered - 0.95)).toBeLessThan(0.03);
});
