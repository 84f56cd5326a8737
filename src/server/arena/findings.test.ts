import fc from "fast-check";
import { expect, test } from "vitest";
import { createFitter } from "./fitter.js";

const tally = (a, b, wins, ties, losses) => ({ a, b, wins, ties, losses, lengthStep: 0 });
const entrant = (id) => ({
  ...{ id, isDeployed: true, isInPlay: true },
  factors: { artifact: id[0], weights: id[0], settings: id[1] },
});

/** Takes each voter's tallies. */
function review(entrants, ...byVoter) {
  const fitter = createFitter();
  fitter.setTallies(byVoter.flat().map((each, lengthStep) => ({ ...each, lengthStep: lengthStep / 1e6 })));
  fitter.fit();
  const voters = { count: byVoter.length, isMore: false, leaning: byVoter.length > 1 ? byVoter : [] };
  const all = entrants.map((each) => (typeof each === "string" ? entrant(each) : each));
  return fitter.review(all, true, { contenders: voters, entrants: voters });
}
const two = (...records) => review(["a1", "b2"], ...records.map((record) => [tally("a1", "b2", ...record)]));

test.each([
  [[], "open", /^No votes yet for a1, b2\. About 70 would/],
  [[[7, 0, 0]], "open", /not decided\. a1 leads: it is \d+ points ahead of b2 \(-\d+ to \d+\)\. That is from 1 voter/],
  [[[2, 1, 2]], "open", /not decided\. \w+ is tied with \w+ \(-\d+ to \d+\)\./],
  [[[8, 0, 0]], "decided", /you prefer a1: it is \d+ points ahead of b2 \(1 to \d+\)\./],
  [Array(3).fill([2, 3, 20]), "decided", /people prefer b2: .* That is from 3 voters\.$/],
  [[[501, 500, 500]], "level", /a1 is a safe choice/],
  [[[0, 30, 0]], "open", /About \d+ more votes would settle it, or show that the gap is under 30/],
  [
    [
      [80, 0, 0],
      [1, 0, 0],
    ],
    "open",
    /turns on one of them, so it takes more votes from the others/,
  ],
  [
    [
      [80, 0, 0],
      [21, 0, 19],
    ],
    "open",
    /The voters disagree/,
  ],
  [
    [
      [600, 0, 0],
      [0, 0, 600],
    ],
    "open",
    /The voters disagree/,
  ],
  [[...Array(4).fill([10, 0, 0]), [0, 0, 40]], "open", /The voters disagree/],
])("voters with %j leave it %s", (records, state, text) => {
  expect(two(...records).verdict).toMatchObject({ state, voters: records.length, text: expect.stringMatching(text) });
});

test("the votes that it asks for, at the same rates, do settle it", () => {
  const before = two([16, 12, 12]).verdict;
  const grown = (share) => two([16, 12, 12].map((count) => count * (1 + (share * before.more_votes) / 40)));
  expect([before.state, grown(0.5).verdict.state, grown(1).verdict.state]).toEqual(["open", "open", "decided"]);
});

test("no verdict is reached between models that never met, or over one with no votes", () => {
  const apart = [tally("a1", "b2", 3000, 0, 1), tally("c3", "d4", 250, 0, 150)];
  expect(review(["a1", "b2", "c3", "d4"], apart).verdict.state).toBe("open");
  expect(review(["a1", "b2", "c3"], [apart[0]]).verdict).toMatchObject({
    state: "open",
    headline: "a1 leads the models with votes",
    text: expect.stringMatching(/No votes yet for c3/),
  });
});

test("votes against a third model tell two apart, as far as the normal approximation says", () => {
  const through = (wins) =>
    review(
      ["a1", "b2", { ...entrant("c3"), isInPlay: false }],
      [tally("a1", "c3", wins, 0, 1000 - wins), tally("b2", "c3", 500, 0, 500)],
    );
  // These are 2.2 and 3.6 standard errors.
  expect([550, 580].map((wins) => through(wins).verdict.state)).toEqual(["open", "decided"]);
});

const GRID = ["a1", "a2", "a3", "b1", "b2", "b3"];
const gridOf = (across) =>
  GRID.flatMap((a, index) => GRID.slice(index + 1).map((b) => tally(a, b, ...(a[0] === b[0] ? [6, 4, 6] : across))));

test("pooling decides the weights while the models are still open, unless that turns on one voter", () => {
  const { verdict, effects } = review(GRID, gridOf([8, 4, 4]));
  expect([verdict.state, effects.settings.verdict.state]).toEqual(["open", "open"]);
  expect(effects.weights.verdict).toMatchObject({ state: "decided", leader: "a" });
  // A score of 5 in 8 is 88.7 points, half of it on each side of the mean.
  expect(Math.abs(effects.weights.levels[0].effect - 44.4)).toBeLessThan(0.5);
  expect(review(GRID, gridOf([16, 0, 0]), gridOf([0, 0, 3])).effects.weights).toMatchObject({
    verdict: { state: "open", disputed: true },
    levels: [{ rank: 1 }, { rank: 1 }],
  });
});

test("weights and settings that always go together are not told apart", () => {
  const withTwin = ["a1", { ...entrant("a1"), id: "twin" }, "b2"];
  const { effects } = review(withTwin, [tally("a1", "b2", 300, 0, 100), tally("b2", "twin", 100, 0, 300)]);
  expect(effects).toEqual({ weights: null, settings: null });
});

test("on any votes, the state, the words, the ranks, the intervals and the probabilities agree", () => {
  const ids = ["a1", "a2", "b1", "b2"];
  const count = fc.oneof(fc.constant(0), fc.nat(12), fc.nat(2000));
  const pair = fc.subarray(ids, { minLength: 2, maxLength: 2 });
  const tallies = fc.array(
    fc.tuple(pair, count, count, count).map(([[a, b], wins, ties, losses]) => tally(a, b, wins + 1, ties, losses)),
    { minLength: 1, maxLength: 8 },
  );
  function expectAgreement({ state, leader, text, headline }, rows) {
    const [top, ...rest] = rows.toSorted((a, b) => b.value - a.value);
    const isDecided = state === "decided";
    expect([top.value, top.rank]).toEqual([rows.find(({ name }) => name === leader).value, 1]);
    expect(rest.every(({ rank }) => rank > 1)).toBe(isDecided);
    expect([/prefer/.test(text), /prefer/.test(headline), /\(-\d+ to/.test(text)]).toEqual([
      isDecided,
      isDecided,
      !isDecided,
    ]);
    for (const { value, rank, interval, chance } of rows) {
      expect(top.chance / chance >= 40).toBe(rank > 1);
      expect(interval[0] <= value + 1e-6 && value <= interval[1] + 1e-6).toBe(true);
      expect(rows.filter((other) => other.interval[0] > interval[1]).length).toBeLessThan(rank);
    }
  }
  fc.assert(
    fc.property(fc.array(tallies, { minLength: 1, maxLength: 3 }), (byVoter) => {
      const voted = ids.filter((id) => byVoter.flat().some(({ a, b }) => a === id || b === id));
      const { verdict, table, probabilityBest, effects } = review(voted, ...byVoter);
      fc.pre(table.every(({ group }) => group === 1));
      const rows = table.map((row) => ({
        ...row,
        name: row.model,
        value: row.rating,
        chance: probabilityBest.get(row.model),
      }));
      expectAgreement(verdict, rows);
      for (const { verdict, levels } of Object.values(effects).filter(Boolean)) {
        expectAgreement(
          verdict,
          levels.map((level) => ({ ...level, value: level.effect, chance: level.probability_best })),
        );
      }
    }),
    { numRuns: 200 },
  );
});
