import { copyFileSync, mkdirSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, beforeAll, expect, test, vi } from "vitest";
import { FolderStore } from "../../src/blobs/store.js";
import { copyToCluster, copyToFolder } from "../../src/server/backup/backup.js";
import { openDatabase, openScratchDatabase } from "../../src/server/db/open.js";
import { enqueue } from "../../src/server/tasks/queue.js";
import { fixture, scratch, until } from "../support/fixtures.js";
import { startHub } from "../support/hub.js";
import { convertFolder } from "../support/native.js";
import { paddock, serve } from "../support/processes.js";
import { startPaddock } from "../support/server.js";

const [home, data] = [scratch(), scratch()];
const models = join(home, "models");
let server;

const replyOf = async (each, model) => {
  const ask = { model, messages: [{ role: "user", content: "Hi" }], max_tokens: 4, seed: 1 };
  return (await each.ok("/v1/chat/completions", ask)).choices[0].message.content;
};
const backup = (saved) => paddock(["backup", saved, "--data", data], { cwd: scratch() });

afterEach(() => vi.restoreAllMocks());
beforeAll(async () => {
  const hub = await startHub();
  hub.add("a/b", fixture("tiny-gpt2"));
  mkdirSync(models);
  copyFileSync(await convertFolder(fixture("tiny-llama")), join(home, "elsewhere.gguf"));
  symlinkSync(join(home, "elsewhere.gguf"), join(models, "linked.gguf"));
  symlinkSync(models, join(models, "circle"));
  writeFileSync(join(models, "hub.yaml"), "{ name: from-hub, parameters: { model: a/b } }");
  writeFileSync(join(home, "more.yaml"), "[{ name: listed, parameters: { model: linked.gguf } }]");
  server = await serve(["--data", data, "--config-file", "more.yaml"], { cwd: home, env: { HF_ENDPOINT: hub.url } });
  await server.deploy({ model_repo: fixture("tiny-llama") });
});

test("a backup made from another directory has ./models, and its restore serves every model with no hub", async () => {
  const names = ["linked", "listed", "from-hub", "tiny-llama"];
  const replies = [];
  for (const name of names) replies.push(await replyOf(server, name));
  const [saved, restored] = [join(scratch(), "saved"), scratch()];
  expect(await backup(saved)).toMatchObject({ code: 0, stderr: "" });
  expect(await paddock(["restore", saved, "--data", restored])).toMatchObject({ code: 0, stderr: "" });
  const next = await startPaddock({ data: restored });
  for (const [index, name] of names.entries()) expect(await replyOf(next, name), name).toBe(replies[index]);
});

test("a restore says where its models are, an empty ./models does not hide them, and a full one says so", async () => {
  const [cwd, restored] = [scratch(), scratch()];
  const place = join(restored, "models");
  expect((await paddock(["restore", data, "--data", restored])).stdout).toContain(`The models folder is ${place}`);
  mkdirSync(join(cwd, "models"));
  const first = await serve(["--data", restored], { cwd });
  expect((await first.ok("/v1/models")).data.map(({ id }) => id)).toContain("from-hub");
  first.child.kill();
  await first.exited;
  expect(first.stderr).not.toContain("not served");
  writeFileSync(join(cwd, "models", "other.yaml"), "{ name: other, parameters: { model: a/b } }");
  const second = await serve(["--data", restored], { cwd });
  await until(() => second.stderr.includes(`The models in ${place} are not served`));
});

test("a teardown beside a backup is no gap, and the backup's records know of it", async () => {
  const { submission_id: id } = await server.deploy({ model_repo: fixture("tiny-gpt2") });
  // It comes after the records are saved, and before the first file is.
  const { get } = FolderStore.prototype;
  vi.spyOn(FolderStore.prototype, "get").mockImplementationOnce(async function (...given) {
    await server.ok(`/models/${id}/teardown`, {});
    return get.apply(this, given);
  });
  const saved = scratch();
  expect(await copyToFolder({ dataFolder: data }, saved)).toMatchObject({ gaps: [] });
  expect(readdirSync(join(saved, "artifacts"))).toEqual(readdirSync(join(data, "artifacts")));
  expect((await (await startPaddock({ data: saved })).info(id)).status).toBe("torndown");
});

test("unfinished work that is restored to a cluster is due at once and in its order, whatever that one's clock", async () => {
  const [dataFolder, db] = [scratch(), await openScratchDatabase()];
  const original = await openDatabase(dataFolder);
  await enqueue(original.db, "battle", "first", { dueAt: Date.now() - 10 });
  await enqueue(original.db, "battle", "second");
  await original.close();
  // SQLite and a folder stand in for the cluster.
  await copyToCluster({ dataFolder }, { db, store: new FolderStore(scratch()) });
  const due = db.selectFrom("tasks").select("subject").where("due_at", "<=", 0).orderBy("due_at");
  expect(await due.execute()).toEqual([{ subject: "first" }, { subject: "second" }]);
  await db.destroy();
});

test("what is missing or damaged is named, and all the rest is saved and restored", async () => {
  await replyOf(server, "from-hub");
  const { key } = await server.ok("/v1/keys", { name: "ops", role: "admin" });
  const [missing, damaged] = readdirSync(join(data, "artifacts"));
  rmSync(join(data, "artifacts", missing));
  writeFileSync(join(data, "artifacts", damaged), readFileSync(join(data, "artifacts", damaged)).reverse());
  symlinkSync(join(home, "unmounted"), join(models, "dangling.gguf"));
  const [saved, restored] = [scratch(), scratch()];
  const { code, stdout, stderr } = await backup(saved);
  expect([code, stdout]).toEqual([2, expect.stringMatching(/^Saved \d+ records and 0 artifacts/)]);
  expect(stderr).toMatch(new RegExp(`Not saved: artifacts/${missing}, used by .* \\(it is missing\\)`));
  expect(stderr).toMatch(new RegExp(`Not saved: artifacts/${damaged}, used by .* \\(it is damaged`));
  expect(stderr).toContain(`Not saved: ${join(models, "dangling.gguf")} (ENOENT`);

  expect(await paddock(["restore", saved, "--data", restored])).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/Not restored: .* used by tiny-llama_v1/),
  });
  const next = await startPaddock({ data: restored });
  expect((await next.call("/v1/models")).status).toBe(401);
  expect(await replyOf(next.as(key), "listed")).toBe(await replyOf(server.as(key), "listed"));

  rmSync(models, { recursive: true });
  expect((await backup(scratch())).stderr).toContain(`Not saved: ${models} (it is not there`);
});
