import { randomLcg, randomNormal } from "d3-random";
import { expect, test } from "vitest";
import { fixture, maxDifference, readJson } from "../../../test/support/fixtures.js";
import { atOnce } from "../../../test/support/native.js";
import { logOddsBy } from "../../statistics/linear.js";
import { auc, aucInterval } from "../../statistics/ranking.js";
import { crossValidate } from "./cross-validation.js";
import { reportOn } from "./heads.js";
import { fitRidgeLogistic } from "./ridge-logistic.js";

const SKLEARN = readJson(fixture("training/expected.json")).logistic;

test("the fit and the AUC are scikit-learn's", () => {
  const { features, labels, penalty, weights } = SKLEARN;
  const rows = features.map((row, index) => Float32Array.from(row, (value) => (labels[index] ? value : -value)));
  expect(maxDifference(fitRidgeLogistic(rows, penalty, new Float64Array(weights.length)), weights)).toBeLessThan(2e-3);
  // Rounded, so that there are ties.
  const scored = features.map(([first], index) => ({ score: Math.floor(first), label: labels[index] }));
  expect(auc(scored)).toBeCloseTo(SKLEARN.auc, 12);
  const [low, high] = aucInterval(scored.map((each) => [each]));
  expect(maxDifference([low, high], SKLEARN.aucInterval)).toBeLessThan(0.03);
});

/** Forty conversations of five pairs, in 60 dimensions of very different sizes. */
async function accuracyWith(differenceOf) {
  const normal = randomNormal.source(randomLcg(1))();
  const noise = () => Float32Array.from({ length: 60 }, normal);
  const stretched = (vector) => vector.map((value, index) => 50 + value * 10 ** (index % 4));
  const items = Array.from({ length: 40 }, noise).flatMap((quirk, conversation) =>
    Array.from({ length: 5 }, () => {
      const rival = noise();
      const features = noise().map((value, index) => value + differenceOf(index, quirk));
      return { conversation: `${conversation}`, lessons: [{ features: stretched(features), rival: stretched(rival) }] };
    }),
  );
  const { heldOutHeads } = await crossValidate(items, atOnce, () => {});
  const heldOut = items.map(({ conversation, lessons: [{ features, rival }] }, index) => ({
    conversation,
    example: { chosen: "long", rejected: index % 4 ? "a" : "longer" },
    scores: [features, rival].map((vector) => logOddsBy(heldOutHeads[index], vector)),
  }));
  return reportOn(heldOut, {});
}

test("a shared taste is found in the smallest feature", async () => {
  const report = await accuracyWith((index) => (index === 0 ? 4 : 0));
  expect(report).toMatchObject({
    metric: "accuracy",
    examples: 200,
    conversations: 40,
    lengthBaseline: 0.75,
    beatsLength: true,
  });
  expect(report.heldOut).toBeGreaterThan(0.95);
});

test("what holds only within each conversation earns nothing", async () => {
  const { interval, beatsLength } = await accuracyWith((index, quirk) => 4 * quirk[index]);
  expect([interval[0] < 0.5, interval[1] < 0.75, beatsLength]).toEqual([true, true, false]);
});
