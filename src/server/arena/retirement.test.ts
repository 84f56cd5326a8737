import { expect, test } from "vitest";
import { Ratings } from "./ratings/ratings.js";
import { ruleOnPool } from "./retirement.js";
import { DEFAULT_SETTINGS } from "./settings.js";
import { yardsticks } from "./trials.js";

const deployed = ["old", "b", "c", "d"];
const ratings = new Ratings(
  [
    ["b", 9],
    ["c", 7],
    ["d", 5],
  ].map(([a, wins]) => ({ a, b: "old", wins, ties: 0, losses: 1 })),
);
const lost = (losses, more) => ({ wins: 0, ties: 0, losses, voters: 3, wholeVoters: 3, harshest: [], ...more });
function rule(trials, settings) {
  const state = {
    deployed,
    ratings,
    trials: new Map(Object.entries(trials)),
  };
  return ruleOnPool({ ...state, settings: { ...DEFAULT_SETTINGS, ...settings } });
}

test.each([
  [
    { d: lost(7) },
    {},
    "evidence",
    /^evidence that it is worse: 0 won, 0 tied and 7 lost .* e-value of 22\.8 where 20 retires$/,
  ],
  [{ d: lost(6) }, {}, null, /^too little evidence/],
  [{ d: lost(7) }, { tolerated_deficit: 50 }, null, /^too little evidence/],
  [{ d: lost(50, { voters: 2, wholeVoters: 2 }) }, {}, null, /^retirement takes 3 voters, despite/],
  [{ old: lost(50) }, {}, null, /^it is the baseline/],
  [{ old: lost(50) }, { baseline: "b" }, "evidence", /^evidence/],
  [{ d: lost(50, { wins: 50 }) }, { vote_budget: 100 }, "vote_budget", /budget of 100 .* no proof that it is worse/],
  [{ b: lost(50, { wins: 50 }) }, { vote_budget: 100 }, null, /^too little evidence/],
])("%j under %j", (trials, settings, expected, reason) => {
  const ruling = rule(trials, settings).find(({ model }) => model in trials);
  expect([ruling.rule, ruling.reason]).toEqual([expected, expect.stringMatching(reason)]);
});

test("the worst go first, and the pool keeps its minimum", () => {
  const rulings = rule({ b: lost(10), c: lost(30), d: lost(20) });
  expect(rulings.map(({ model, rule }) => [model, rule])).toEqual([
    ["c", "evidence"],
    ["d", "evidence"],
    ["b", null],
    ["old", null],
  ]);
  expect(rulings[2].reason).toMatch(/^the pool keeps 2 models/);
});

test("only battles against the baseline and the top k count", () => {
  expect([...yardsticks(deployed, ratings, { ...DEFAULT_SETTINGS, top_k: 2 })]).toEqual(["old", "b", "c"]);
});
