import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { fixture, readJson } from "../../../../test/support/fixtures.js";
import { readVotesFile } from "../../../cli/votes-file/read.js";
import { findingsFor } from "../findings.js";
import { judgeContest } from "./contest.js";
import { barFor, evidenceAgainst } from "./e-process.js";
import { controlForLength, lengthStep } from "./length-control.js";
import { Ratings } from "./ratings.js";

const EXPECTED = readJson(fixture("arena/expected.json"));
const tally = (a, b, wins, ties, losses, lengthStep = 0) => ({ a, b, wins, ties, losses, lengthStep });

describe("ratings", () => {
  test.each(["plain", "clustered"])("%s errors are statsmodels'", async (kind) => {
    const { byVoter } = await readVotesFile(fixture("arena/votes.csv"), "voter");
    const table = new Ratings(byVoter.flat(), 0).table(kind === "clustered" ? byVoter : undefined);
    expect(table).toHaveLength(5);
    for (const { model, rating, standardError } of table) {
      expect(rating).toBeCloseTo(EXPECTED[kind][model][0], 4);
      expect(standardError).toBeCloseTo(EXPECTED[kind][model][1], 4);
    }
  });

  test("odds of ten to one are 400 points, and ranks differ only where intervals do", () => {
    const table = new Ratings([tally("a", "b", 100, 0, 10), tally("b", "c", 51, 0, 50)], 0).table();
    expect(table[0].rating - table[1].rating).toBeCloseTo(400, 6);
    expect(table.map(({ place, rank }) => [place, rank])).toEqual([
      [1, 1],
      [2, 2],
      [3, 2],
    ]);
  });

  test("a few ties are not certainty", () => {
    const [row] = new Ratings([tally("a", "b", 0, 6, 0)]).table();
    // The gap's precision is 6/4 from the votes and 1/8 from the prior, and each rating is half of the gap.
    expect(row).toMatchObject({
      provisional: true,
      rank: 1,
      standardError: expect.closeTo(173.7178 / 2 / Math.sqrt(1.625), 3),
    });
  });

  test("groups that never met are ranked apart", () => {
    const table = new Ratings(
      [tally("a", "b", 3, 0, 1), tally("x", "y", 1, 0, 9), tally("y", "z", 2, 2, 2)],
      0,
    ).table();
    expect(table.map(({ model, group, place }) => `${group} ${place} ${model}`)).toEqual([
      "1 1 y",
      "1 1 z",
      "1 3 x",
      "2 1 a",
      "2 2 b",
    ]);
  });

  test.each([
    [[tally("a", "b", 5, 0, 0), tally("b", "c", 1, 1, 1)], /^a won every vote against b, c, so/],
    [[tally("a", "b", 1, 1, 1), tally("b", "c", 0, 0, 4)], /^c won every vote against a, b, so/],
  ])("with no prior, an unbeaten model is refused by name (%#)", (tallies, message) => {
    expect(() => new Ratings(tallies, 0)).toThrow(message);
  });

  test("any votes give finite ratings at which expected and actual scores agree", () => {
    const count = fc.oneof(fc.constant(0), fc.nat(5), fc.nat(1e6));
    const name = fc.constantFrom("a", "b", "c", "d", "__proto__");
    const tallies = fc.array(
      fc
        .tuple(name, name, count, count, count)
        .map((values) => tally(...values))
        .filter(({ a, b }) => a !== b),
    );
    fc.assert(
      fc.property(tallies, (votes) => {
        const ratings = new Ratings(votes);
        for (const { model, standardError, wins, ties } of ratings.table()) {
          let expected = 0.25 * ratings.strength(model);
          for (const [opponent, score] of ratings.records.get(model)) {
            expected +=
              (score.wins + score.ties + score.losses) /
              (1 + Math.exp(ratings.strength(opponent) - ratings.strength(model)));
          }
          expect(expected).toBeCloseTo(wins + ties / 2, 3);
          expect(standardError).toBeLessThan(1000);
        }
      }),
    );
  });
});

test.each([
  [0, 0, 7, 13.31517],
  [0, 0, 8, 22.34946],
  [10, 10, 10, 0.618867],
  [30, 35, 60, 36.36918],
])("%i wins, %i ties and %i losses are an e-value of %f", (wins, ties, losses, value) => {
  expect(evidenceAgainst({ wins, ties, losses }, barFor(0))).toBeCloseTo(value, 5);
});

test("a model that wins only by length loses its lead under length control", () => {
  // Whoever is longer wins three in four, and "wordy" is longer nine times in ten.
  const tallies = [
    tally("terse", "wordy", 225, 0, 675, lengthStep(100, 200)),
    tally("terse", "wordy", 75, 0, 25, lengthStep(200, 100)),
  ];
  expect(new Ratings(tallies).table()[0]).toMatchObject({ model: "wordy", rating: expect.closeTo(1073.5, 0) });
  const { ratings, doubling } = controlForLength(tallies);
  expect(Math.abs(ratings.get("wordy") - 1000)).toBeLessThan(7);
  expect(Math.abs(doubling.points - 400 * Math.log10(3))).toBeLessThan(doubling.standardError);
});

describe("verdicts", () => {
  const entrant = (id) => ({ id, factors: { artifact: id[0], weights: id[0], settings: id[1] } });
  const findings = (ids, ...tallies) => findingsFor(new Ratings(tallies), ids.map(entrant), ids);

  test("the probability of being best is the normal distribution's", () => {
    // 60 to 40 is a gap of 0.405 logits with an error of 0.204, and Φ(1.986) is 0.976.
    const { contenders } = judgeContest(
      ["a", "b"],
      new Ratings([tally("a", "b", 60, 0, 40)]).beliefAbout(["a", "b"]),
      100,
    );
    expect(contenders.map(({ probabilityBest }) => probabilityBest)).toEqual([
      expect.closeTo(0.976, 2),
      expect.closeTo(0.024, 2),
    ]);
  });

  test.each([
    [[], "open", /^No votes yet for a1, b2\. About 40 would/],
    [[tally("a1", "b2", 2, 0, 0)], "open", /not decided\. a1 leads/],
    [
      [tally("a1", "b2", 2, 3, 20)],
      "decided",
      /people prefer b2: it is over 99% likely to be the best, and \d+ ± \d+ points ahead of a1\.$/,
    ],
    [[tally("a1", "b2", 501, 500, 500)], "level", /a1 is a safe choice/],
  ])("%j is %s", (tallies, state, text) => {
    expect(findings(["a1", "b2"], ...tallies).verdict).toMatchObject({ state, text: expect.stringMatching(text) });
  });

  test("the votes that it asks for, at the same rates, do settle it", () => {
    const before = findings(["a1", "b2"], tally("a1", "b2", 16, 12, 12)).verdict;
    expect(before.state).toBe("open");
    const grown = (share) =>
      findings(
        ["a1", "b2"],
        tally("a1", "b2", ...[16, 12, 12].map((count) => count * (1 + (share * before.more_votes) / 40))),
      );
    expect([grown(0.5).verdict.state, grown(1).verdict.state]).toEqual(["open", "decided"]);
  });

  test("no verdict is reached between models that never met, or over one with no votes", () => {
    const apart = [tally("a1", "b2", 300, 0, 100), tally("c3", "d4", 250, 0, 150)];
    expect(findings(["a1", "b2", "c3", "d4"], ...apart).verdict.state).toBe("open");
    expect(findings(["a1", "b2", "c3"], apart[0]).verdict).toMatchObject({
      state: "open",
      text: expect.stringMatching(/No votes yet for c3/),
    });
  });

  test("pooling decides the weights while the models are still open", () => {
    const ids = ["a1", "a2", "a3", "b1", "b2", "b3"];
    const tallies = ids.flatMap((a, index) =>
      ids.slice(index + 1).map((b) => (a[0] === b[0] ? tally(a, b, 3, 2, 3) : tally(a, b, 4, 2, 2))),
    );
    const { verdict, effects } = findings(ids, ...tallies);
    expect([verdict.state, effects.settings.verdict.state]).toEqual(["open", "open"]);
    expect(effects.weights.verdict).toMatchObject({ state: "decided", leader: "a" });
    // A score of 5 in 8 is 88.7 points, half of it on each side of the mean.
    expect(Math.abs(effects.weights.levels[0].effect - 44.4)).toBeLessThan(0.5);
  });

  test("weights and settings that always go together are not told apart", () => {
    const withTwin = [entrant("a1"), { ...entrant("a1"), id: "twin" }, entrant("b2")];
    const { effects } = findingsFor(
      new Ratings([tally("a1", "b2", 300, 0, 100), tally("b2", "twin", 100, 0, 300)]),
      withTwin,
      [],
    );
    expect(effects).toEqual({ weights: null, settings: null });
  });
});
