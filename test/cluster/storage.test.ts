import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { sql } from "kysely";
import { expect, test } from "vitest";
import { openPostgres } from "../../src/server/db/postgres.js";
import { flushedLater } from "../../src/server/db/transactions.js";
import { scratch } from "../support/fixtures.js";
import { paddock } from "../support/processes.js";
import { install, world } from "./support/installation.js";

test("an empty or another database is refused beside a bucket in use, until a backup is restored into it", async () => {
  const [site, models, saved] = [await install(), scratch(), join(scratch(), "saved")];
  writeFileSync(join(models, "a.yaml"), "alias: b");
  const server = await site.serve({ MODELS_PATH: models });
  const { key } = await server.ok("/v1/keys", { name: "ops", role: "admin" });
  expect(await paddock(["backup", saved], { env: site.env })).toMatchObject({ code: 0 });

  const [empty, other] = [world.postgres.createDatabase(), await install()];
  await other.serve();
  const serving = ["serve", "--address", "127.0.0.1:0", "--data", scratch()];
  const refusal = (problem) => ({
    code: 1,
    stderr: expect.stringContaining(`DATABASE_URL ${problem}, so both were left`),
  });
  const on = (DATABASE_URL) => ({ env: { ...site.env, DATABASE_URL } });
  expect(await paddock(serving, on(empty))).toMatchObject(refusal("is empty"));
  expect(await paddock(["backup", scratch()], on(other.env.DATABASE_URL))).toMatchObject(
    refusal("is not the one that was there"),
  );
  // As release 0.1.0 leaves a bucket.
  await site.store.remove("format.json");
  await site.store.put("artifacts/a.gguf", join(models, "a.yaml"));
  expect(await paddock(serving, on(empty))).toMatchObject(refusal("is empty"));

  const MODELS_PATH = scratch();
  expect(await paddock(["restore", saved, "--models-path", MODELS_PATH], on(empty))).toMatchObject({
    code: 0,
    stderr: "",
  });
  const next = await site.serve({ DATABASE_URL: empty, MODELS_PATH });
  expect((await next.as(key).ok("/v1/folder")).data).toMatchObject([{ name: "a" }]);
});

test("commits wait for the disk whatever the server's default, and a read-only database is named", async () => {
  const url = world.postgres.createDatabase();
  const { db, close } = await openPostgres(`${url}?options=-c synchronous_commit=off`);
  const settingIn = async (each) => (await sql`show synchronous_commit`.execute(each)).rows[0].synchronous_commit;
  expect([await flushedLater(db, settingIn), await settingIn(db)]).toEqual(["off", "on"]);
  await close();
  await expect(openPostgres(`${url}?options=-c default_transaction_read_only=on`)).rejects.toThrow(
    /^The database d\d+ on 127.0.0.1 cannot be written .* Point DATABASE_URL at the primary/,
  );
});
