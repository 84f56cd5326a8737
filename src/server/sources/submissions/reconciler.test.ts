import fc from "fast-check";
import { beforeAll, expect, test } from "vitest";
import { atEnd, scratch } from "../../../../test/support/fixtures.js";
import { PaddockError } from "../../../errors/errors.js";
import { ADMIN } from "../../accounts/caller.js";
import { Names } from "../../models/names.js";
import { openDatabase } from "../../db/open.js";
import { Attempt, LEASE_MS } from "../../tasks/attempt.js";
import { runAttempt } from "../../tasks/outcome.js";
import { submissionHandler } from "./reconciler.js";
import { Submissions } from "./submissions.js";

const STAGES = ["inspect", "build", "deploy", "check"];
const idle = { sweep: async () => {} };
let db, submissions;

beforeAll(async () => {
  const database = await openDatabase(scratch());
  atEnd(database.close);
  db = database.db;
  submissions = new Submissions({ db, names: new Names({ db }), collector: idle });
});

/** Later than any lease lasts, as if its owner had died. */
const claim = (subject) => Attempt.claim(db, { kind: "submission", subject }, Date.now() + 2 * LEASE_MS);

/** Runs one stand-in stage, whichever is due. */
async function runStage(id, stage) {
  const lease = await claim(id);
  const stages = Object.fromEntries(STAGES.map((name) => [name, (context) => stage({ ...context, lease })]));
  await runAttempt(submissionHandler({ db }, stages), lease, { firstRetryMs: 1 });
}

const throwing = (code, message) => () => Promise.reject(new PaddockError(code, message));

test("through any run of outcomes, restarts and teardowns, the record follows the rules", async () => {
  const event = fc.oneof(
    { weight: 6, arbitrary: fc.constant("done") },
    { weight: 5, arbitrary: fc.constant("transient") },
    { weight: 4, arbitrary: fc.constantFrom("wait", "restart") },
    { weight: 1, arbitrary: fc.constantFrom("bad input", "teardown") },
  );
  await fc.assert(
    fc.asyncProperty(fc.array(event, { maxLength: 16, size: "max" }), async (events) => {
      const id = await submissions.submit({ model_repo: "a/b" }, "hf_secret", { caller: ADMIN });
      const expected = { status: "pending", done: 0, faults: [], commits: [] };
      const commits = [];
      let log = [];
      for (const [step, name] of events.entries()) {
        if (expected.status !== "pending") break;
        const done = { kind: "done", commit: async () => void commits.push(step) };
        const stages = {
          done: async () => done,
          wait: async () => ({ kind: "wait" }),
          transient: throwing("hub_unavailable", `fault ${step}`),
          "bad input": throwing("corrupt_model", `fault ${step}`),
          restart: ({ lease }) => (lease.abort(), Promise.reject(new Error("cut short"))),
          teardown: async () => (await submissions.teardown(id, ADMIN), done),
        };
        await runStage(id, stages[name]);

        if (name === "done") {
          expected.commits.push(step);
          expected.faults = [];
          if (++expected.done === 4) expected.status = "deployed";
        }
        if (name === "transient" && expected.faults.push(`fault ${step}`) === 3) expected.status = "failed";
        if (name === "bad input") Object.assign(expected, { status: "failed", faults: [`fault ${step}`] });
        if (name === "teardown") expected.status = "torndown";

        const record = await submissions.details(id, ADMIN);
        expect([record.status, record.stage, commits]).toEqual([
          expected.status,
          STAGES[expected.done] ?? null,
          expected.commits,
        ]);
        expect(record.failure?.message).toBe(expected.status === "failed" ? expected.faults[0] : undefined);
        const task = await db.selectFrom("tasks").selectAll().where("subject", "=", id).executeTakeFirst();
        expect(task?.hub_token ?? null).toBe(expected.status === "pending" && expected.done === 0 ? "hf_secret" : null);
        expect(record.log.slice(0, log.length)).toEqual(log);
        log = record.log;
      }
      const lines = (pattern) => log.filter(({ entry }) => pattern.test(entry)).length;
      expect(lines(/completed in/)).toBe(expected.done);
      expect(lines(/^Running/) - expected.done).toBeLessThanOrEqual(1);
      await submissions.teardown(id, ADMIN);
      expect(await claim(id)).toBeUndefined();
    }),
    { numRuns: 100 },
  );
});

test("a retry logs its cause, attempt and delay", async () => {
  const id = await submissions.submit({ model_repo: "e/f" }, null, { caller: ADMIN });
  await runStage(id, throwing("hub_unavailable", "DNS failed.\nTwice."));
  expect((await submissions.details(id, ADMIN)).log.at(-1)).toMatchObject({
    level: "WARNING",
    entry: "Pipeline stage inspect attempt 1 of 3 failed; retrying in 0.001s. DNS failed. Twice.",
  });
});

test("a clean-up error is logged beside the first error, and does not replace it", async () => {
  const id = await submissions.submit({ model_repo: "g/h" }, null, { caller: ADMIN });
  await runStage(id, throwing("corrupt_model", "The first cause."));
  const collector = { sweep: () => Promise.reject(new Error("EBUSY")) };
  await new Submissions({ db, collector, names: new Names({ db }) }).teardown(id, ADMIN);
  const { status, failure, log } = await submissions.details(id, ADMIN);
  expect([status, failure.message, log.at(-1).entry]).toEqual([
    "torndown",
    "The first cause.",
    expect.stringMatching(/^Clean-up failed.*EBUSY/),
  ]);
});
