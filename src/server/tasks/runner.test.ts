import fc from "fast-check";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { z } from "zod";
import { PaddockError } from "../../errors/errors.js";
import { DAY_MS, HOUR_MS } from "../../input/time.js";
import { clockOf } from "../db/clock.js";
import { openScratchDatabase } from "../db/open.js";
import { TASK_KINDS } from "../db/schema.js";
import { Attempt, LEASE_MS, PATIENCE_MS } from "./attempt.js";
import { appendLog, eraseOldLogs, readLog } from "./log.js";
import { runAttempt } from "./outcome.js";
import { cancel, enqueue, resume, tasksOf, untilStopped } from "./queue.js";
import { TaskRunner } from "./runner.js";

const CONCURRENCY = 2;
const SUBJECTS = ["a", "b", "c", "d"];
const STEPS_MS = [-365 * DAY_MS, -HOUR_MS, HOUR_MS, 365 * DAY_MS];
let db;

// The database is in memory, so all that can happen has happened once the clock has been moved.
beforeEach(async () => {
  vi.useFakeTimers();
  db = await openScratchDatabase();
});
afterEach(() => vi.useRealTimers());
const pass = (ms = 0) => vi.advanceTimersByTimeAsync(ms);
const runningTime = () => clockOf(db).running();
const claim = (now) => Attempt.claim(db, { kind: "build", subject: "a" }, now);

/** A runner whose stand-in handler ends when it is told to. If it is aborted, it claims to be done all the same. */
function startRunner(ends) {
  const [running, errors] = [new Map(), []];
  const handler = {
    title: "Work",
    run: (attempt) =>
      new Promise((resolve, reject) => {
        const { subject, signal, name } = attempt;
        if (running.has(subject)) errors.push(`${subject} runs twice at once`);
        const done = () => resolve({ kind: "done", commit: async () => ends.push(`${subject} done`) });
        const hang = () => void attempt.outside(() => new Promise(() => {}));
        running.set(subject, { name, done, resolve, reject, hang });
        signal.addEventListener("abort", done);
      }).finally(() => running.delete(attempt.subject)),
    fail: async (_, { subject }, { message }) => ends.push(`${subject} failed: ${message}`),
  };
  const runner = new TaskRunner({
    database: { db, scrub: async () => {} },
    kinds: Object.fromEntries(TASK_KINDS.map((kind) => [kind, { handler, concurrency: CONCURRENCY }])),
    log: { error: (error) => errors.push(error) },
    firstRetryMs: 1000,
  });
  return { runner, running, errors };
}

test("through any run of requests, outcomes, cancels, hangs, restarts and steps of the clock, tasks follow the rules", async () => {
  const event = fc.tuple(
    fc.oneof(
      { weight: 3, arbitrary: fc.constantFrom("enqueue", "time") },
      { weight: 2, arbitrary: fc.constantFrom("step", "hang") },
      { weight: 4, arbitrary: fc.constant("transient") },
      { weight: 4, arbitrary: fc.constantFrom("done", "wait", "pause", "resume", "bad input", "cancel", "restart") },
    ),
    fc.nat(SUBJECTS.length - 1),
  );
  const property = fc.asyncProperty(fc.array(event, { maxLength: 40, size: "max" }), async (events) => {
    const [ends, expectedEnds, tasks] = [[], [], new Map()];
    const [startedAt, stepless] = [runningTime(), performance.now()];
    const elapsed = () => Math.round(startedAt + performance.now() - stepless);
    let server = startRunner(ends);
    const end = (subject, how) => (tasks.delete(subject), expectedEnds.push(`${subject} ${how}`));
    for (const [step, [name, index]] of events.entries()) {
      const before = new Set(server.running.keys());
      const isRequest = ["enqueue", "cancel", "resume"].includes(name);
      const subject = isRequest ? SUBJECTS[index] : [...before][index % before.size];
      const [task, run, now] = [tasks.get(subject), server.running.get(subject), elapsed()];
      if (name === "time") await pass(1000 * index ** 3);
      else if (name === "step") vi.setSystemTime(Date.now() + STEPS_MS[index]);
      else if (name === "restart") {
        await server.runner.close();
        server = startRunner(ends);
        before.clear();
      } else if (name === "enqueue") {
        await db.transaction().execute((transaction) => enqueue(transaction, "build", subject));
        tasks.set(subject, { dueAt: now, faults: [] });
      } else if (name === "cancel") {
        await cancel(db, "build", [subject]);
        await untilStopped(db, "build", subject);
        expect(server.running.has(subject)).toBe(false);
        tasks.delete(subject);
      } else if (name === "resume") {
        await resume(db, "build", [subject]);
        if (task) task.dueAt ??= now;
      } else if (!run) continue;
      else if (name === "hang") {
        run.hang();
        run.isAside = true;
        await pass(PATIENCE_MS);
      } else if (name === "done") {
        run.done();
        end(subject, "done");
      } else if (name === "wait" || name === "pause") {
        task.dueAt = name === "wait" ? now + 500 : null;
        run.resolve({ kind: "wait", until: task.dueAt });
      } else if (name === "bad input") {
        run.reject(new PaddockError("corrupt_model", `fault ${step}`));
        end(subject, `failed: fault ${step}`);
      } else {
        run.reject(new PaddockError("hub_unavailable", `fault ${step}`));
        task.dueAt = now + [1000, 3000][task.faults.length];
        if (task.faults.push(`fault ${step}`) === 3) end(subject, `failed: ${task.faults[0]}`);
      }
      await pass(1);

      expect([ends, server.errors]).toEqual([expectedEnds, []]);
      const rows = await db.selectFrom("tasks").selectAll().execute();
      expect(
        new Map(rows.map((row) => [row.subject, [row.due_at, row.attempts, JSON.parse(row.failure)?.message]])),
      ).toEqual(
        new Map([...tasks].map(([subject, { dueAt, faults }]) => [subject, [dueAt, faults.length, faults[0]]])),
      );
      const due = [...tasks].filter(([, { dueAt }]) => dueAt !== null && dueAt <= elapsed());
      const aside = [...server.running.values()].filter(({ isAside }) => isAside).length;
      expect(server.running.size).toBe(Math.min(CONCURRENCY + aside, due.length));
      const nextAt = Math.min(...due.flatMap(([subject, { dueAt }]) => (server.running.has(subject) ? [] : [dueAt])));
      for (const [subject, { name }] of server.running) {
        expect(name).toBe(`${subject}@${tasks.get(subject).dueAt}`);
        if (!before.has(subject)) expect(tasks.get(subject).dueAt).toBeLessThanOrEqual(nextAt);
      }
    }
    await server.runner.close();
    await cancel(db, "build", SUBJECTS);
  });
  await fc.assert(property, { seed: 19, numRuns: 50 });
});

test("a held lease cannot be claimed, and once it has expired its old holder can change nothing", async () => {
  await enqueue(db, "build", "a");
  const first = await claim();
  expect(await claim()).toBeUndefined();
  const second = await claim(runningTime() + LEASE_MS);
  await expect(first.write(async () => "written")).rejects.toThrow(/lease .* has ended/);
  await first.release();
  expect(await claim()).toBeUndefined();
  expect(await second.write(async () => "written")).toBe("written");
});

test("a commit that throws is undone, and counts as a failed attempt", async () => {
  await enqueue(db, "build", "a");
  async function commit(transaction) {
    await appendLog(transaction, "build", "a", { level: "INFO", entry: "Half done." });
    throw new Error("No.");
  }
  await runAttempt({ title: "Work", run: async () => ({ kind: "done", commit }) }, await claim(), {
    firstRetryMs: 1000,
  });
  expect((await readLog(db, "build", ["a"])).map(({ entry }) => entry)).toEqual([
    "Work attempt 1 of 3 failed; retrying in 1s. No.",
  ]);
});

test("the newest of many reports is stored, and a finished step forgets its failures", async () => {
  await enqueue(db, "build", "a");
  await db.updateTable("tasks").set({ attempts: 2, failure: '{"code":"internal","message":"No."}' }).execute();
  const attempt = await claim();
  const status = async () => (await tasksOf(db, "build", z.unknown())).get("a");
  for (let done = 1; done <= 100; done++) attempt.report({ done, total: 200 });
  await pass(1000);
  expect(await status()).toMatchObject({ progress: { done: 100 }, failure: { message: "No." } });
  await attempt.advance({ done: 101, total: 200 }, async () => {});
  expect([await status(), attempt.task.attempts]).toEqual([
    { state: "running", progress: { done: 101, total: 200 } },
    0,
  ]);
});

test("old lines are erased, but for those of submissions and of unfinished tasks", async () => {
  await enqueue(db, "build", "unfinished");
  const add = (kind, subject) => appendLog(db, kind, subject, { level: "INFO", entry: "A line." });
  await Promise.all([add("submission", "kept"), add("build", "unfinished"), add("build", "old")]);
  await pass(8 * DAY_MS);
  await add("training", "new");
  await eraseOldLogs(db);
  const rows = await db.selectFrom("task_logs").select("subject").orderBy("id").execute();
  expect(rows.map(({ subject }) => subject)).toEqual(["kept", "unfinished", "new"]);
});
