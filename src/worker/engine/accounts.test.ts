// Accounts side by side, on a stand-in pool.
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { runToEnd, scriptedWork } from "../../../test/support/native.js";
import { FakeContext, ignore, range, ROOMY } from "../../../test/support/pool.js";
import { EncoderContext } from "./encoder-context.js";
import { Engine } from "./engine.js";
import { Lookahead } from "./lookahead.js";
import { PrefixCache } from "./prefix-cache.js";

let calls = 0;
const scopeOf = (account, call = String(calls++)) => ({ account, salt: account, call });
const workOf = (account, ...script) => ({ ...scriptedWork(...script), scope: scopeOf(account) });
const times = (count, value) => Array(count).fill(value);

describe("cached state", () => {
  // With two token values and three names for turns, the accounts' prompts overlap all the time.
  const tokens = (maxLength) => fc.array(fc.nat(1), { minLength: 1, maxLength, size: "max" });
  const turn = fc.constantFrom("x", "y", "z");
  const requests = fc.array(
    fc.record({
      account: fc.constantFrom("ann", "bob"),
      prompt: tokens(10),
      scripts: fc.array(tokens(4), { minLength: 1, maxLength: 3 }),
      output: fc.constantFrom("logits", "hidden"),
      turnIds: fc.record({ turn, previous: turn }),
      next: fc.option(tokens(12)),
      stepsAfter: fc.nat(8),
    }),
    { maxLength: 14, size: "max" },
  );
  const rewindTokens = fc.option(fc.nat(8), { freq: 2, nil: undefined });

  /** All that bob could count or time, and what is kept for him. */
  function seenByBob(requests, limits, cacheBytes, isOneByOne) {
    const [context, cache] = [new FakeContext({ ...ROOMY, ...limits }), new PrefixCache(cacheBytes)];
    const engine = new Lookahead(new Engine(context, cache, 2), () => false);
    const ends = [];
    const run = (steps) => {
      while (steps-- > 0 && engine.priority) engine.step();
    };
    for (const { account, prompt, scripts, output, turnIds, next, stepsAfter } of requests) {
      const work = { ...workOf(account, prompt, scripts, output), turnIds, mayShift: true };
      function done({ cachedTokens }) {
        if (account === "bob") ends.push({ cachedTokens, step: isOneByOne || context.batches.length });
      }
      engine.add(work, { done, failed: (failure) => expect.unreachable(failure.message) }, "request");
      run(isOneByOne ? Infinity : stepsAfter);
      if (next) engine.expect(work.scope, turnIds.turn, () => [next]);
      if (isOneByOne) run(Infinity);
    }
    run(Infinity);
    const rows = context.batches.flat().filter(({ request }) => request.work.scope.account === "bob");
    const kept = [...cache.entries.keys()].filter(({ scope }) => scope?.account !== "ann");
    return {
      ends,
      computed: rows.map(({ position, token }) => [position, token]),
      kept: kept.map(({ tokens, state, suffixes }) => ({ tokens, state, suffixes })),
    };
  }

  test("with room for both, one account sees just what it would see alone", () => {
    fc.assert(
      fc.property(requests, rewindTokens, (all, rewindTokens) => {
        const own = all.filter(({ account }) => account === "bob");
        expect(seenByBob(all, { rewindTokens }, 1e6, true)).toEqual(seenByBob(own, { rewindTokens }, 1e6, true));
      }),
      { numRuns: 150 },
    );
  });

  test("where they compete for the pool and the cache, it does not matter whether their texts are alike", () => {
    const limits = fc.record({
      cells: fc.integer({ min: 16, max: 40 }),
      sequences: fc.integer({ min: 3, max: 8 }),
      chunkTokens: fc.integer({ min: 1, max: 8 }),
      rewindTokens,
    });
    const unlike = (text) => text?.map((token) => token + 2);
    const disguised = ({ prompt, scripts, turnIds, next, ...request }) => ({
      ...request,
      ...{ prompt: unlike(prompt), scripts: scripts.map(unlike), next: unlike(next) },
      turnIds: { turn: turnIds.turn.toUpperCase(), previous: turnIds.previous.toUpperCase() },
    });
    fc.assert(
      fc.property(requests, limits, fc.nat(80), (all, limits, cacheBytes) => {
        const other = all.map((request) => (request.account === "ann" ? disguised(request) : request));
        expect(seenByBob(all, limits, cacheBytes)).toEqual(seenByBob(other, limits, cacheBytes));
      }),
      { numRuns: 150 },
    );
  });

  test("an account that floods the cache drops its own conversations, but an idle one goes in the end", () => {
    const engine = new Engine(new FakeContext(ROOMY), new PrefixCache(100));
    const cached = (account, from) => runToEnd(engine, workOf(account, range(10, from), [[1]])).cachedTokens;
    const afterFlood = (count) => {
      for (const index of range(count)) cached("ann", 1000 + 10 * index);
      return cached("bob", 0);
    };
    expect([0, 50, 200].map(afterFlood)).toEqual([0, 9, 0]);
  });
});

describe("shares", () => {
  const POOL = { ...ROOMY, cells: 400, sequences: 17, chunkTokens: 16 };
  function setUp(limits = POOL, context = new FakeContext(limits)) {
    const engine = new Engine(context, new PrefixCache(1e6), 32);
    const stepsUntil = (isDone) => {
      let steps = 0;
      for (; !isDone(); steps++) {
        if (steps > 5000) throw new Error("It starved");
        engine.step();
      }
      return steps;
    };
    const start = (work) => (engine.add(work, ignore), work);
    const run = (steps) => range(steps).forEach(() => engine.step());
    return { context, start, run, stepsUntil };
  }
  const hasOutput = (work) => () => work.branches[0].outputs.length > 0;
  const isFinished = (work) => () => work.branches.every(({ finished }) => finished);

  test("whatever one account has sent, a small request of another gets its first output within three steps", () => {
    const request = fc.record({
      promptTokens: fc.integer({ min: 1, max: 150 }),
      branches: fc.constantFrom(1, 4, 40),
      replyTokens: fc.integer({ min: 1, max: 30 }),
      output: fc.constantFrom("logits", "hidden"),
    });
    const backlog = fc.array(request, { minLength: 1, maxLength: 12 });
    const maxRunningTokens = fc.option(fc.nat(200), { nil: undefined });
    fc.assert(
      fc.property(backlog, fc.integer({ min: 1, max: 30 }), maxRunningTokens, (backlog, lead, maxRunningTokens) => {
        const { start, run, stepsUntil } = setUp({ ...POOL, maxRunningTokens });
        backlog.forEach(({ promptTokens, branches, replyTokens, output }, index) =>
          start(workOf("ann", times(promptTokens, index), times(branches, range(replyTokens)), output)),
        );
        // Its queue never runs dry.
        for (const index of range(20)) start(workOf("ann", times(30, index), [range(20)]));
        run(lead);
        expect(stepsUntil(hasOutput(start(workOf("bob", range(8), [[1, 2]]))))).toBeLessThanOrEqual(3);
      }),
      { numRuns: 100 },
    );
  });

  test("one account alone gets every sequence, and three get a third each, however much each asks for", () => {
    const { context, start, run } = setUp({ ...POOL, sequences: 19, batchOutputs: 19 });
    const rowsBy = (account) => context.batches.at(-1).filter(({ request }) => request.work.scope.account === account);
    const send = (account, count) => start(workOf(account, [1], times(count, range(20))));
    send("ann", 128);
    run(3);
    expect(rowsBy("ann")).toHaveLength(17);
    send("bob", 16);
    send("cy", 40);
    run(3);
    expect(["ann", "bob", "cy"].map((account) => rowsBy(account).length)).toEqual([5, 5, 5]);
  });

  test("a backlog leaves half of the pool while another account is expected back, and then takes it all", () => {
    const { context, start, run, stepsUntil } = setUp();
    stepsUntil(isFinished(start(workOf("bob", [1], [[1]]))));
    start(workOf("ann", [1], times(300, range(20))));
    run(10);
    expect(context.batches.at(-1)).toHaveLength(7);
    run(260);
    expect(context.batches.at(-1)).toHaveLength(15);
  });

  test("two accounts' long prompts advance together", () => {
    const { context, start, run } = setUp();
    for (const account of ["ann", "bob"]) start(workOf(account, range(190), [[1]]));
    run(10);
    expect(context.batches.flat().filter(({ request }) => request.account === "bob")).toHaveLength(80);
  });

  test("accounts that do not fit together alternate, at less than twice the work", () => {
    const { context, start, run, stepsUntil } = setUp();
    const ann = start(workOf("ann", range(240), [range(150)]));
    run(2);
    const bob = start(workOf("bob", range(240), [range(150)]));
    stepsUntil(hasOutput(bob));
    expect(ann.branches[0].tokens.length).toBeLessThan(40);
    stepsUntil(() => isFinished(ann)() && isFinished(bob)());
    expect(context.batches.flat().length).toBeLessThan(2 * 2 * (240 + 150));
  });

  test.each([
    ["128 choices", () => [workOf("ann", range(8), times(128, range(30)))]],
    ["64 prompts", () => range(64).map((token) => workOf("ann", times(60, token), [range(30)]))],
    ["64 texts to score", () => [workOf("ann", [1], times(64, range(60)), "hidden")]],
  ])("a call with %s lets its own account's next request in at once, and still ends", (_, worksOf) => {
    const { start, run, stepsUntil } = setUp();
    const works = worksOf().map((work) => start({ ...work, scope: scopeOf("ann", "bulk") }));
    run(3);
    expect(stepsUntil(hasOutput(start(workOf("ann", range(8, 100), [[1]]))))).toBeLessThanOrEqual(2);
    for (const work of works) stepsUntil(isFinished(work));
  });

  test("an encoder reads two accounts' texts in equal lengths", () => {
    const read = [];
    const encoder = { encode: ([first]) => (read.push(first), [0]) };
    const { start, stepsUntil } = setUp(POOL, new EncoderContext(encoder, { cells: 2048, sequences: 64 }));
    start(workOf("ann", [], times(60, times(20, 1)), "hidden"));
    stepsUntil(() => read.length === 3);
    stepsUntil(isFinished(start(workOf("bob", [], times(2, times(20, 2)), "hidden"))));
    expect(read).toEqual([1, 1, 1, 2, 2]);
  });
});
