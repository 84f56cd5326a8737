import { cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import Sqlite from "better-sqlite3";
import { Kysely, SqliteDialect } from "kysely";
import { expect, test } from "vitest";
import { readJson, scratch } from "../../../test/support/fixtures.js";
import { contentsOf } from "../../../test/support/stored-data.js";
import { VERSION } from "../../host/version.js";
import { copyToFolder } from "../backup/backup.js";
import { createFormat7 } from "./migrations/007.js";
import { openDatabase } from "./open.js";

function releasedFolder() {
  const folder = scratch();
  for (const file of ["format.json", "paddock.db"]) cpSync(join("test/fixtures/data/0.1.0", file), join(folder, file));
  return folder;
}

/** Each table's columns, keys and indexes, in no order. */
function schemaOf(sqlite) {
  const of = (from, columns) =>
    sqlite
      .prepare(
        `select t.name, ${columns} from sqlite_master t, ${from} where t.type = 'table' and t.name not like 'kysely%'`,
      )
      .raw()
      .all()
      .map((row) => row.join(" "))
      .sort();
  return [
    of("pragma_table_info(t.name) c", 'c.name, c.type, c."notnull", c.dflt_value, c.pk'),
    of("pragma_foreign_key_list(t.name) f", 'f."from", f."table", f."to", f.on_delete'),
    of("pragma_index_list(t.name) i, pragma_index_info(i.name) c", 'i.name, i."unique", c.seqno, c.name'),
  ];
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
  await expect(copyToFolder({ dataFolder: folder }, scratch())).rejects.toThrow(refusal);
});

test.each(["", "{", "[]", '{"format":"8"}'])("a format file of %j is not guessed at", async (text) => {
  const folder = scratch();
  writeFileSync(join(folder, "format.json"), text);
  await expect(openDatabase(folder)).rejects.toThrow(/format.json names no data format. Restore it/);
  expect(readdirSync(folder)).toEqual(["format.json"]);
});

test("the definition of format 7 is the schema that was released", async () => {
  const database = new Sqlite(":memory:");
  await createFormat7(new Kysely({ dialect: new SqliteDialect({ database }) }));
  expect(schemaOf(database)).toEqual(schemaOf(new Sqlite(join(releasedFolder(), "paddock.db"))));
});

test.each([true, false])(
  "a format from before the first release is refused untouched (with a file: %s)",
  async (isMarked) => {
    const folder = releasedFolder();
    new Sqlite(join(folder, "paddock.db"))
      .exec("pragma journal_mode = WAL; delete from kysely_migration where name like '007%'")
      .close();
    writeFileSync(join(folder, "lock"), "");
    if (isMarked) writeFileSync(join(folder, "format.json"), '{"format":6,"paddock":"0.0.9"}');
    else rmSync(join(folder, "format.json"));
    const before = contentsOf(folder);
    await expect(openDatabase(folder)).rejects.toThrow(
      /an unreleased paddock.* in data format 6, and was left as it is/,
    );
    expect(contentsOf(folder)).toEqual(before);
  },
);

test("an upgrade that fails leaves the folder to the release before", async () => {
  const folder = releasedFolder();
  const sqlite = new Sqlite(join(folder, "paddock.db"));
  sqlite.exec("create trigger in_the_way before insert on kysely_migration begin select raise(abort, 'No room'); end");
  const before = schemaOf(sqlite);
  await expect(openDatabase(folder)).rejects.toThrow("No room");
  expect(readJson(join(folder, "format.json")).format).toBe(7);
  expect(schemaOf(sqlite)).toEqual(before);

  sqlite.exec("drop trigger in_the_way").close();
  await (await openDatabase(folder)).close();
  expect(readJson(join(folder, "format.json"))).toEqual({
    format: 8,
    paddock: VERSION,
    installation: expect.any(String),
  });
});

test("a first start or an upgrade that was killed before its last step starts the next time", async () => {
  const [unwritten, unmarked, upgraded] = [scratch(), scratch(), releasedFolder()];
  new Sqlite(join(unwritten, "paddock.db")).exec("pragma journal_mode = WAL").close();
  await (await openDatabase(unmarked)).close();
  rmSync(join(unmarked, "format.json"));
  writeFileSync(join(upgraded, "format.json"), JSON.stringify({ format: 8, paddock: VERSION }));
  for (const folder of [unwritten, unmarked, upgraded]) {
    await (await openDatabase(folder)).close();
    expect(readJson(join(folder, "format.json")).installation).toEqual(expect.any(String));
  }
});

test("a scrub does not wait for a reader, and the next one removes what was erased", async () => {
  const folder = scratch();
  const { db, scrub, close } = await openDatabase(folder);
  const isKept = () => readFileSync(join(folder, "paddock.db-wal")).includes("a secret");
  await db.insertInto("galleries").values({ name: "g", value: "a secret" }).execute();
  const reader = new Sqlite(join(folder, "paddock.db"), { readonly: true });
  reader.exec("begin; select * from galleries");
  await db.deleteFrom("galleries").execute();
  await scrub();
  expect(isKept()).toBe(true);
  reader.close();
  await scrub();
  expect(isKept()).toBe(false);
  await close();
  expect(readFileSync(join(folder, "paddock.db")).includes("a secret")).toBe(false);
});
