// Power cuts, on a stand-in for a disk: the next server gets only the bytes and names that had been flushed.
import { execFileSync } from "node:child_process";
import { copyFileSync, existsSync, mkdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import Sqlite from "better-sqlite3";
import { beforeAll, expect, test } from "vitest";
import { fixture, scratch, until } from "../support/fixtures.js";
import { paddock, serve } from "../support/processes.js";

const [root, disk, library] = [scratch(), scratch(), join(scratch(), "disk.so")];
const env = { LD_PRELOAD: library, DISK: disk, UV_USE_IO_URING: "0" };
const ASK = { model: "tiny-llama", messages: [{ role: "user", content: "Hi" }], max_tokens: 2 };
let admin, key, voters;

/** A new folder with what `root` would hold if the power went now. */
function afterPowerCut() {
  const frozen = scratch();
  // The stand-in's lock stops every flush, so this is of one moment.
  execFileSync("flock", [join(disk, "lock"), "sh", "-c", 'ln "$0"/*[0-9] "$1"', disk, frozen]);
  function rebuild(inode, folder) {
    const listing = existsSync(join(frozen, inode)) ? readFileSync(join(frozen, inode), "utf8") : "";
    for (const [, kind, inner, name] of listing.matchAll(/^([df]) (\d+) (?!\.\.?$)(.*)$/gm)) {
      const path = join(folder, name);
      if (kind === "d") rebuild(inner, mkdirSync(path, { recursive: true }));
      else if (existsSync(join(frozen, inner))) copyFileSync(join(frozen, inner), path);
      else writeFileSync(path, "");
    }
    return folder;
  }
  return rebuild(String(statSync(root).ino), scratch());
}

function countIn(data, rows) {
  const sqlite = new Sqlite(join(data, "paddock.db"));
  const count = sqlite.prepare(`select count(*) from ${rows}`).pluck().get();
  sqlite.close();
  return count;
}
const surviving = (rows) => countIn(join(afterPowerCut(), "data"), rows);
const battleOf = (voter) => voter.ok("/v1/battles", { character: "ada", message: "Hello." });
const vote = (voter, { id }) => voter.ok(`/v1/battles/${id}/vote`, { winner: "tie" });

beforeAll(async () => {
  execFileSync("cc", ["-shared", "-fPIC", "-w", "-o", library, "test/drills/stand-in-disk.c"]);
  // It stands for a folder that has long been on the disk.
  mkdirSync(join(root, "data"));
  execFileSync("sync", [root], { env: { ...process.env, ...env } });
  const server = await serve(["--data", join(root, "data")], { env });
  ({ key } = await server.ok("/v1/keys", { name: "ops", role: "admin" }));
  admin = server.as(key);
  for (const name of ["tiny-llama", "tiny-gpt2"]) {
    await admin.deploy({ model_repo: fixture(name), generation_params: { max_output_tokens: 2 } });
  }
  voters = await admin.guests({ count: 12 });
});

test("each thing that is acknowledged is on the disk by then", async () => {
  await vote(voters[0], await battleOf(voters[0]));
  expect(surviving("votes")).toBe(1);
  const made = await admin.ok("/v1/keys", { name: "ada", role: "user" });
  expect(surviving("keys")).toBe(2);
  await admin.ok(`/v1/keys/${made.id}`, undefined, "DELETE");
  expect(surviving("keys where revoked_at is not null")).toBe(1);
  await admin.ok("/v1/endpoints/app/promote", { model: "tiny-llama" });
  expect(surviving("endpoints")).toBe(1);
  const { id } = await admin.ok("/v1/chat/completions", { ...ASK, user: "bo" });
  await admin.ok("/v1/feedback", { completion_id: id, kind: "thumbs_up" });
  expect(surviving("thumbs")).toBe(1);
  await admin.ok("/v1/users/bo", undefined, "DELETE");
  expect(surviving("conversations")).toBe(0);
  await admin.start({ model_repo: fixture("tiny-llama"), generation_params: { temperature: 0.5 } });
  expect(surviving("submissions")).toBe(3);
});

test("while the disk is busy, replies go on, and votes wait and then share their flushes", async () => {
  await until(async () => !Object.values(await admin.ok("/models/")).includes("pending"));
  const battles = await Promise.all(voters.map(battleOf));
  const flushes = () => readFileSync(join(disk, "flushes"), "utf8").match(/fdatasync/g)?.length;
  const [before, acknowledged] = [flushes(), []];
  writeFileSync(join(disk, "hold"), "");
  const votes = voters.map((voter, index) => vote(voter, battles[index]).then(() => acknowledged.push(index)));
  try {
    // A reply that waited for the disk would never come.
    const ask = () =>
      admin.call("/v1/chat/completions", { ...ASK, model: "app" }, { signal: AbortSignal.timeout(30_000) });
    for (let reply = 0; reply < 5; reply++) expect(await ask()).toMatchObject({ status: 200 });
    expect(acknowledged).toEqual([]);
  } finally {
    rmSync(join(disk, "hold"));
  }
  await Promise.all(votes);
  expect(flushes() - before).toBeLessThan(voters.length / 2);
  expect([surviving("votes"), surviving("completions")]).toEqual([1 + voters.length, 5]);
});

test("a stored response begins while the disk is busy, and is on it once it is complete", async () => {
  const ask = { model: "app", input: "Hi", max_output_tokens: 16, stream: true };
  writeFileSync(join(disk, "hold"), "");
  // One that waited for the disk would never begin.
  const stream = await admin.openai.responses
    .create(ask, { timeout: 30_000, maxRetries: 0 })
    .finally(() => rmSync(join(disk, "hold")));
  for await (const event of stream) expect(event.type).not.toBe("response.failed");
  expect(surviving("responses where status in ('completed', 'incomplete')")).toBe(1);
});

test("a server starts on what is left of a data folder or a backup, and its models answer", async () => {
  await admin.ok("/models/import", { name: "imported", alias: "other" });
  expect(await paddock(["backup", join(root, "saved"), "--data", join(root, "data")], { env })).toMatchObject({
    code: 0,
  });
  const left = afterPowerCut();
  for (const name of ["data", "saved"]) {
    expect(readFileSync(join(left, name, "models", "imported.yaml"), "utf8")).toMatch(/alias: other/);
    const next = (await serve(["--data", join(left, name)])).as(key);
    await next.ok("/v1/chat/completions", { ...ASK, model: "app" });
    expect((await next.ok("/v1/arena/leaderboard")).votes).toBe(1 + voters.length);
  }
});
