// A format 7 data folder, as paddock 0.1.0 left it.
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { fixture, readJson, scratch } from "../support/fixtures.js";
import { format7Contract, placeFormat7, repliesOf } from "../support/format-7.js";
import { convertFolder } from "../support/native.js";
import { startPaddock } from "../support/server.js";

describe("after the upgrade", () => format7Contract(() => () => ({})));

test.each([
  ["deleted", (file) => rmSync(file)],
  ["overwritten", async (file) => writeFileSync(file, readFileSync(await convertFolder(fixture("tiny-thinker"))))],
])("a submitted GGUF that was %s before the upgrade fails only its own submissions", async (_, spoil) => {
  const [root, { keys, ids, replies }] = [scratch(), readJson(fixture("data/format-7.json"))];
  await placeFormat7(root);
  await spoil(join(root, "weights.gguf"));
  const server = await startPaddock({ data: join(root, "data") });
  const admin = server.as(keys.admin);
  expect((await admin.chat(ids.file)).body.error).toMatchObject({ code: "corrupt_model" });
  expect(await repliesOf(admin, ids.allChosen)).toEqual(replies[ids.allChosen]);
  await server.close();
});
