import { readFileSync } from "node:fs";
import { join } from "node:path";
import Sqlite from "better-sqlite3";
import { Kysely, Migrator, SqliteDialect } from "kysely";
import { expect, test } from "vitest";
import { scratch } from "../../../test/support/fixtures.js";
import { poolOf } from "../submissions/entrants.js";
import { MIGRATIONS } from "./migrations/index.js";
import { openDatabase } from "./open.js";

test("one server at a time has a data folder", async () => {
  const folder = scratch();
  const first = await openDatabase(folder);
  await expect(openDatabase(folder)).rejects.toThrow(/Another paddock server is using .* --data/);
  await first.close();
  await (await openDatabase(folder)).close();
});

test("data from a newer release is refused untouched", async () => {
  const folder = scratch();
  const { db, close } = await openDatabase(folder);
  await db.insertInto("kysely_migration").values({ name: "999-later", timestamp: "" }).execute();
  await close();
  const before = readFileSync(join(folder, "paddock.db"));
  await expect(openDatabase(folder)).rejects.toThrow(/written by a newer paddock/);
  expect(readFileSync(join(folder, "paddock.db")).equals(before)).toBe(true);
});

test("submissions from before the arena are entered in it", async () => {
  const folder = scratch();
  const old = new Kysely({ dialect: new SqliteDialect({ database: new Sqlite(join(folder, "paddock.db")) }) });
  await new Migrator({ db: old, provider: { getMigrations: async () => MIGRATIONS } }).migrateTo("001-submissions");
  const settings = '{"model_repo":"a/b","generation_params":{"top_k":5}}';
  await old
    .insertInto("submissions")
    .values({
      id: "a-b_v1",
      slug: "a-b",
      version: 1,
      developer_uid: "admin",
      status: "deployed",
      settings,
      findings: "{}",
      created_at: 1,
    })
    .execute();
  const recipe = '{"generator":{"artifact":"f71b","source":"a/b","quantization":"Q8_0"}}';
  await old
    .insertInto("models")
    .values({ name: "a-b_v1", source: "a/b", alias: "a/b", state: "serving", recipe, created_at: 1 })
    .execute();
  await old.destroy();

  const { db, close } = await openDatabase(folder);
  expect(await poolOf(db)()).toEqual([
    {
      id: "a-b_v1",
      name: "a-b_v1",
      owner: "admin",
      status: "deployed",
      createdAt: 1,
      recipe: { artifact: "f71b", weights: "a/b Q8_0", settings: "top_k 5" },
    },
  ]);
  await close();
});
