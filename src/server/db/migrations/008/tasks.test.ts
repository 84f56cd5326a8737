import Sqlite from "better-sqlite3";
import { Kysely, SqliteDialect } from "kysely";
import { expect, test } from "vitest";
import { createFormat7 } from "../007.js";
import { moveTasks } from "./tasks.js";

test("unfinished work becomes tasks, and the two logs become one", async () => {
  const db = new Kysely({ dialect: new SqliteDialect({ database: new Sqlite(":memory:") }) });
  await createFormat7(db);
  async function add(table, common, ...rows) {
    for (const row of rows) {
      await db
        .insertInto(table)
        .values({ ...common, ...row })
        .execute();
    }
  }
  await add(
    "submissions",
    { slug: "s", developer_uid: "ada", settings: "{}", findings: "{}", created_at: 1, stage: "inspect" },
    { id: "s1", version: 1, status: "failed", failure: "final" },
    {
      id: "s2",
      version: 2,
      status: "pending",
      failure: "first",
      next_run_at: 5,
      attempts: 2,
      hub_token: "t",
      lease_until: 2 ** 45,
    },
  );
  await add(
    "artifacts",
    { source_key: "k", inputs: "{}", summary: "{}" },
    { id: "a1", state: "ready" },
    { id: "a2", state: "building", next_run_at: 6, hub_token: "u", progress: "half" },
  );
  await add("battle_queue", { id: "b", scene: "{}" }, { next_run_at: 7, attempts: 1 });
  await add("models", { source: "", alias: "", state: "stopped", recipe: "{}", created_at: 1 }, { name: "m" });
  await add(
    "evaluations",
    { model: "m", kind: "safety", version: "1" },
    { id: "e1", state: "done" },
    { id: "e2", state: "running", next_run_at: 8 },
    { id: "e3", state: "queued", progress: "some" },
  );
  await add(
    "trainings",
    { id: "t", request: "{}", created_at: 1 },
    { state: "running", next_run_at: 9, progress: "null" },
  );
  await add("installs", { id: "i", request: "{}", created_at: 1 }, { state: "queued", next_run_at: 10 });
  await add(
    "submission_logs",
    { submission_id: "s2", created_at: 3, level: "INFO" },
    { id: 1, entry: "One" },
    { id: 4, entry: "Two", stage: "build" },
  );
  await add("build_logs", { artifact_id: "a2", level: "WARNING" }, { id: 4, entry: "Built" });

  await moveTasks(db);
  const all = (table, order) => db.selectFrom(table).selectAll().orderBy(order).execute();
  expect(await all("tasks", "subject")).toMatchObject([
    { kind: "build", subject: "a2", due_at: 6, hub_token: "u", progress: "half" },
    { kind: "battle", subject: "b", due_at: 7, attempts: 1 },
    { kind: "evaluation", subject: "e2", due_at: 8 },
    { kind: "evaluation", subject: "e3", due_at: null, progress: "some" },
    { kind: "install", subject: "i", due_at: 10 },
    {
      kind: "submission",
      subject: "s2",
      due_at: 5,
      stage: "inspect",
      attempts: 2,
      failure: "first",
      hub_token: "t",
      lease_until: 0,
    },
    { kind: "training", subject: "t", due_at: 9, progress: null },
  ]);
  expect(await all("submissions", "id")).toMatchObject([{ failure: "final" }, { failure: null }]);
  expect((await all("evaluations", "id")).map(({ state }) => state)).toEqual(["done", "queued", "queued"]);
  expect(await all("task_logs", "id")).toMatchObject([
    { id: 4, kind: "build", subject: "a2", level: "WARNING", entry: "Built" },
    { kind: "submission", subject: "s2", created_at: 3, stage: null, entry: "One" },
    { kind: "submission", subject: "s2", stage: "build", entry: "Two" },
  ]);
});
