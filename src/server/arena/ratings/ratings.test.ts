import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { fixture, readJson } from "../../../../test/support/fixtures.js";
import { readVotesFile } from "../../../cli/votes-file/read.js";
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

  test("between two models, each interval is half of the gap's, as scipy finds it", () => {
    for (const [wins, ties, losses, ...ends] of readJson(fixture("arena/verdicts.json")).intervals) {
      const { interval } = new Ratings([tally("a", "b", wins, ties, losses)])
        .table()
        .find(({ model }) => model === "a");
      expect(interval).toEqual(ends.map((end) => expect.closeTo(1000 + end / 2, 2)));
    }
  });

  test.each([
    ["wins", (count) => [tally("a", "b", count, 0, 0)]],
    ["ties", (count) => [tally("a", "b", 0, count, 0)]],
    ["wins among three", (count) => [tally("a", "b", count, 0, 0), tally("b", "c", 20, 20, 20)]],
    ["ties among three", (count) => [tally("a", "b", 0, count, 0), tally("b", "c", 0, count, 0)]],
  ])("with nothing but %s, no vote shrinks an error or an interval by much", (_, talliesOf) => {
    const sizes = Array.from({ length: 100 }, (_, index) => {
      const { standardError, interval } = new Ratings(talliesOf(10 + index)).table().find(({ model }) => model === "a");
      return [standardError, interval[1] - interval[0]];
    });
    const ratios = sizes.slice(1).flatMap((after, index) => after.map((size, kind) => size / sizes[index][kind]));
    expect([Math.min(...ratios) > 0.9, Math.max(...ratios) < 1.01]).toEqual([true, true]);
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
