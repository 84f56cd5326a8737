// A data folder that others could read, that has lost its database, or whose database has a fault.
import { chmodSync, cpSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import Sqlite from "better-sqlite3";
import { beforeAll, describe, expect, test } from "vitest";
import { BIN } from "../../bench/server.js";
import { fixture, scratch } from "../support/fixtures.js";
import { paddock, serve } from "../support/processes.js";
import { startPaddock } from "../support/server.js";
import { contentsOf } from "../support/stored-data.js";

const NO_UMASK = { program: ["sh", "-c", 'umask 0 && exec "$@"', "sh", process.execPath, BIN] };
const modeOf = (path) => statSync(path).mode & 0o777;

/** The files that another user can reach and open. */
function exposedIn(folder, below = "") {
  return readdirSync(join(folder, below), { withFileTypes: true }).flatMap((entry) => {
    const name = join(below, entry.name);
    if ((modeOf(join(folder, name)) & 0o077) === 0) return [];
    return entry.isDirectory() ? exposedIn(folder, name) : [name];
  });
}

function write(path, content) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, content);
}

describe("other users", () => {
  test("can read nothing that a server, a backup or an export writes, whatever the umask and the folder's mode", async () => {
    const [data, saved, out] = [scratch(), scratch(), scratch()];
    for (const folder of [data, saved, out]) chmodSync(folder, 0o755);
    const server = await serve(["--data", data], NO_UMASK);
    await server.deploy({ model_repo: fixture("tiny-llama") });
    await server.ok("/models/import", { name: "a", parameters: { model: "https://ada:secret@example.org/a.gguf" } });
    for (const args of [
      ["backup", saved, "--data", data],
      ["export", "pairs", "--out", join(out, "pairs.jsonl"), "--url", server.url],
    ]) {
      expect(await paddock(args, NO_UMASK)).toMatchObject({ code: 0 });
    }
    expect(readdirSync(data)).toEqual(expect.arrayContaining(["paddock.db-wal", "paddock.db-shm"]));
    for (const folder of [data, saved, out]) expect([exposedIn(folder), modeOf(folder)]).toEqual([[], 0o755]);
  });

  test("lose what an older release left open, and the user's own files beside it stay as they are", async () => {
    const data = scratch();
    cpSync(fixture("data/0.1.0"), data, { recursive: true });
    rmSync(join(data, "models"), { recursive: true });
    const own = ["artifacts/report.txt", "models/mine.yaml", "notes.txt", "uploads/photo.png"];
    for (const name of own) write(join(data, name), "name: mine");
    write(join(data, "builds/reward-0123abcd/examples.jsonl"), "{}");
    write(join(data, "models/token.yaml"), "parameters: { model: 'https://example.org/a.gguf?token=secret' }");
    // As a killed server leaves them.
    const held = new Sqlite(join(data, "paddock.db")).exec("pragma journal_mode = WAL; pragma user_version = 0");
    for (const name of ["", ...readdirSync(data, { recursive: true })]) {
      chmodSync(join(data, name), statSync(join(data, name)).isFile() ? 0o644 : 0o755);
    }
    await serve(["--data", data]);
    expect(exposedIn(data)).toEqual(own);
    expect(["", "artifacts", "models", "uploads"].map((name) => modeOf(join(data, name)))).toEqual(
      Array(4).fill(0o755),
    );
    held.close();
  });
});

test("a sweep deletes what an ended training left, and nothing of the user's that is named alike", async () => {
  const data = scratch();
  for (const name of ["reward-0123abcd", "reward-model"]) write(join(data, "builds", name, "weights"), "");
  // A server sweeps as it closes.
  await (await startPaddock({ data })).close();
  expect(readdirSync(join(data, "builds"))).toEqual(["reward-model"]);
});

describe("a folder with a key and a model", () => {
  const [original, other] = [scratch(), scratch()];
  let key;
  beforeAll(async () => {
    const server = await startPaddock({ data: original });
    await server.deploy({ model_repo: fixture("tiny-llama") });
    ({ key } = await server.ok("/v1/keys", { name: "ops", role: "admin" }));
    await server.close();
    await (await startPaddock({ data: other })).close();
  });

  function changed(change) {
    const data = join(scratch(), "data");
    cpSync(original, data, { recursive: true });
    change(join(data, "paddock.db"), data);
    return data;
  }
  const overwrite = (path, at, bytes) => writeFileSync(path, readFileSync(path).fill(bytes, at, at + bytes.length));

  test("is refused untouched by every command once its database is emptied", async () => {
    const data = changed((path) => (writeFileSync(path, ""), writeFileSync(`${path}-wal`, "all that is left")));
    const [before, copy] = [contentsOf(dirname(data)), join(dirname(data), "copy")];
    for (const args of [
      ["keys", "create", "ada", "--role", "admin", "--data", data],
      ["backup", copy, "--data", data],
      ["restore", data, "--data", copy],
      ["serve", "--address", "127.0.0.1:0", "--data", data],
    ]) {
      const { code, stderr } = await paddock(args);
      expect([code, stderr]).toEqual([
        1,
        expect.stringContaining(`${data}/paddock.db is empty, so the folder was left`),
      ]);
      expect(contentsOf(dirname(data)), args[0]).toEqual(before);
    }
  });

  test.each([
    ["is missing", (path) => rmSync(path)],
    ["is missing", (path, data) => [path, join(data, "format.json")].forEach((each) => rmSync(each))],
    ["is empty", (path) => (rmSync(path), new Sqlite(path).exec("pragma journal_mode = WAL").close())],
    ["is not the one that was there", (path) => cpSync(join(other, "paddock.db"), path)],
    ["is not paddock's", (path) => (rmSync(path), new Sqlite(path).exec("create table notes (text)").close())],
    ["is not a SQLite database", (path) => cpSync(fixture("story.txt"), path)],
    ["is damaged", (path) => writeFileSync(path, readFileSync(path).subarray(0, 8192))],
    // SQLite takes a file with a later version here for read-only, even for root.
    ["cannot be opened for writing", (path) => overwrite(path, 18, Buffer.of(3))],
  ])("is refused untouched when its database %s", async (problem, change) => {
    const data = changed(change);
    const before = contentsOf(data);
    const remedy = "(paddock restore|Let this user write)";
    await expect(startPaddock({ data })).rejects.toThrow(new RegExp(`^${data}/paddock.db ${problem}.*${remedy}`));
    expect(contentsOf(data)).toEqual(before);
  });

  test("names its database and the remedy when that is locked, damaged or deleted later", async () => {
    const data = changed((path) => {
      const sqlite = new Sqlite(path);
      const page = sqlite.prepare("select rootpage from sqlite_master where name = 'characters'").pluck().get();
      sqlite.close();
      overwrite(path, 4096 * (page - 1), Buffer.alloc(4096, 0xff));
    });
    const [admin, path] = [(await serve(["--data", data])).as(key), join(data, "paddock.db")];
    const refusal = (text) => ({
      status: 503,
      body: { error: { message: expect.stringMatching(`^${path} ${text}`) } },
    });
    const write = () => admin.call("/v1/keys", { name: "app", role: "user" });
    expect(await admin.call("/v1/characters")).toMatchObject(refusal("is damaged.*paddock restore"));

    const holder = new Sqlite(path).exec("begin immediate");
    expect(await write()).toMatchObject(refusal("is locked by another program.*Close that program"));
    holder.close();
    expect((await write()).status).toBe(200);

    rmSync(path);
    expect(await write()).toMatchObject(refusal("or its log was deleted.*paddock restore"));
  });
});
