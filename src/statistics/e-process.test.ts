import fc from "fast-check";
import { expect, test } from "vitest";
import { fixture, readJson } from "../../test/support/fixtures.js";
import { evidenceAbove, THRESHOLD } from "./e-process.js";
import { sigmoid } from "./linear.js";
import { Stratified } from "./strata.js";

const EXPECTED = readJson(fixture("arena/verdicts.json"));
const POINTS = 400 / Math.LN10;
const evidence = (wins, ties, losses, bar) => evidenceAbove({ direct: { wins, ties, losses } }, bar);

test("e-values are scipy's", () => {
  for (const [wins, ties, losses, bar, value] of EXPECTED.evidence) {
    expect(evidence(wins, ties, losses, bar / POINTS) / value).toBeCloseTo(1, 8);
  }
});

test("one more vote is not expected to raise the evidence for a claim that is false, with any share of ties", () => {
  const [count, share] = [fc.nat(60), fc.nat(100).map((percent) => percent / 100)];
  const logits = fc.integer({ min: -400, max: 400 }).map((hundredths) => hundredths / 100);
  fc.assert(
    fc.property(count, count, count, logits, share, share, (wins, ties, losses, bar, shortfall, tieShare) => {
      const score = sigmoid(bar - shortfall);
      const tie = 2 * tieShare * Math.min(score, 1 - score);
      const next =
        (score - tie / 2) * evidence(wins + 1, ties, losses, bar) +
        tie * evidence(wins, ties + 1, losses, bar) +
        (1 - score - tie / 2) * evidence(wins, ties, losses + 1, bar);
      expect(next / evidence(wins, ties, losses, bar)).toBeLessThan(1 + 1e-9);
    }),
  );
  expect([evidence(0, 0, 0, 0), evidence(8, 0, 0, 0) >= THRESHOLD]).toEqual([1, true]);
});

test("a difference within strata is Mantel and Haenszel's, where the pooled one has the wrong sign", () => {
  const sample = (sum, count) => ({ count, sum, squares: sum });
  const stratum = (a, b) => new Map(Object.entries({ a: sample(...a), b: sample(...b) }));
  const strata = [stratum([360, 900], [30, 100]), stratum([400, 500], [375, 500]), new Map([["a", sample(0, 99)]])];
  const stratified = new Stratified(["a", "b"], strata);
  // The weights are 900 × 100 / 1000 and 500 × 500 / 1000.
  expect(stratified.gap("a", "b").estimate).toBeCloseTo((90 * 0.1 + 250 * 0.05) / 340, 12);
  expect(stratified.count).toBe(2000);
});
