import { readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import Sqlite from "better-sqlite3";
import { Kysely, Migrator, SqliteDialect } from "kysely";
import { expect, test } from "vitest";
import { readJson, scratch } from "../../../test/support/fixtures.js";
import { contentsOf } from "../../../test/support/stored-data.js";
import { VERSION } from "../../host/version.js";
import { poolOf } from "../arena/entrants.js";
import { MIGRATIONS } from "./migrations/index.js";
import { openDatabase, openSnapshot } from "./open.js";

async function migratedTo(folder, name) {
  const db = new Kysely({ dialect: new SqliteDialect({ database: new Sqlite(join(folder, "paddock.db")) }) });
  await new Migrator({ db, provider: { getMigrations: async () => MIGRATIONS } }).migrateTo(name);
  return db;
}

test("one server at a time has a data folder", async () => {
  const folder = scratch();
  const first = await openDatabase(folder);
  await expect(openDatabase(folder)).rejects.toThrow(/Another paddock server is using .* --data/);
  await first.close();
  await (await openDatabase(folder)).close();
});

test("a newer database is refused untouched even if the format file is not its own", async () => {
  const folder = scratch();
  const { db, close } = await openDatabase(folder);
  await db.insertInto("kysely_migration").values({ name: "999-later", timestamp: "" }).execute();
  await close();
  rmSync(join(folder, "format.json"));
  const before = contentsOf(folder);
  const refusal = `${folder} was written by a newer paddock in data format 999`;
  await expect(openDatabase(folder)).rejects.toThrow(refusal);
  expect(contentsOf(folder)).toEqual(before);
  await expect(openSnapshot(folder, scratch())).rejects.toThrow(refusal);
});

test.each(["", "{", "[]", '{"format":"8"}'])("a format file of %j is not guessed at", async (text) => {
  const folder = scratch();
  writeFileSync(join(folder, "format.json"), text);
  await expect(openDatabase(folder)).rejects.toThrow(/format.json names no data format. Restore it/);
  expect(readdirSync(folder)).toEqual(["format.json"]);
});

test("an upgrade that fails leaves the folder to the release before", async () => {
  const folder = scratch();
  const old = await migratedTo(folder, "006-outside");
  await old.schema.createTable("cluster_secrets").addColumn("in_the_way", "text").execute();
  await old.destroy();
  writeFileSync(join(folder, "format.json"), '{"format":6,"paddock":"0.0.9"}');
  await expect(openDatabase(folder)).rejects.toThrow(/already exists/);
  expect(readJson(join(folder, "format.json")).format).toBe(6);

  new Sqlite(join(folder, "paddock.db")).exec("drop table cluster_secrets").close();
  await (await openDatabase(folder)).close();
  expect(readJson(join(folder, "format.json"))).toEqual({ format: Object.keys(MIGRATIONS).length, paddock: VERSION });
});

test("submissions from before the arena are entered in it", async () => {
  const folder = scratch();
  const old = await migratedTo(folder, "001-submissions");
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
