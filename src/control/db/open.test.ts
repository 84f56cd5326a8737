import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { scratch } from "../../../test/support/fixtures.js";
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
