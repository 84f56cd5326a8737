import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeEach, expect, test } from "vitest";
import { fixture, scratch } from "../../test/support/fixtures.js";
import { serveOnLoopback, startHub } from "../../test/support/hub.js";
import { toFailure } from "../errors/errors.js";
import { downloadFiles } from "./download.js";
import { HubRepository } from "./repository.js";
import { resolveSource } from "./resolve.js";

const SHARD = "model-00001-of-00002.safetensors";
let hub, folder, retries;

beforeEach(async () => {
  hub = await startHub();
  hub.add("a/b", fixture("tiny-llama"));
  folder = scratch();
  retries = [];
});

async function download(access = hub.access) {
  const source = await resolveSource("a/b", access);
  await downloadFiles(
    { source, files: source.files, folder, access },
    { received() {}, retrying: (line) => retries.push(line) },
  );
}

function expectWholeCopy() {
  const names = readdirSync(fixture("tiny-llama"));
  expect(readdirSync(folder)).toEqual(names);
  for (const name of names) {
    expect(readFileSync(join(folder, name)).equals(readFileSync(fixture(`tiny-llama/${name}`))), name).toBe(true);
  }
}

test("shards download at the same time", async () => {
  const held = [];
  hub.intercept = ({ file, bytes, response }) => {
    if (!file.endsWith(".safetensors")) return false;
    if (held.push(() => response.end(bytes)) === 2) held.forEach((send) => send());
    return true;
  };
  await download();
  expectWholeCopy();
});

test("a download that keeps dropping goes on for as long as it advances, and says why each time", async () => {
  hub.intercept = ({ file, bytes, response }) => file === SHARD && response.end(bytes.subarray(0, 25_000));
  await download();
  expectWholeCopy();
  expect(hub.downloadsOf(SHARD).slice(0, 5)).toEqual([0, 25_000, 50_000, 75_000, 100_000]);
  expect(retries[1]).toMatch(/model-00001.*try 2 stopped at byte 50000; resuming in 0.1s.*ended at byte 50000/);
});

test("a connection that goes silent counts as dropped", async () => {
  hub.intercept = ({ file, start, bytes, response }) =>
    file === SHARD && start === 0 && (response.write(bytes.subarray(0, 100)), true);
  await download({ ...hub.access, timeoutMs: 2000 });
  expectWholeCopy();
  expect(retries).toContainEqual(expect.stringMatching(/no data for 2 s/));
});

test("finished files are kept, and a partial one resumes even where ranges are ignored", async () => {
  const shard = readFileSync(fixture(`tiny-llama/${SHARD}`));
  writeFileSync(join(folder, `${SHARD}.partial`), shard.subarray(0, 70_000));
  writeFileSync(join(folder, "tokenizer.json"), readFileSync(fixture("tiny-llama/tokenizer.json")));
  hub.intercept = ({ file, response }) => file === SHARD && response.writeHead(200).end(shard);
  await download();
  expectWholeCopy();
  expect(hub.downloadsOf("tokenizer.json")).toEqual([]);
});

test.each([SHARD, "tokenizer.json"])("a damaged %s is discarded, and fetched anew next time", async (damaged) => {
  hub.intercept = ({ file, bytes, response }) => file === damaged && response.end(Buffer.alloc(bytes.length));
  await expect(download()).rejects.toThrow(`${damaged} arrived damaged`);
  hub.intercept = undefined;
  await download();
  expectWholeCopy();
});

test("the token is not sent where a redirect leads", async () => {
  const seen = [];
  const storage = await serveOnLoopback((request, response) => {
    seen.push(request.headers.authorization);
    response.end(readFileSync(fixture(`tiny-llama/${SHARD}`)));
  });
  hub.intercept = ({ file, response }) => file === SHARD && response.writeHead(302, { location: storage }).end();
  await download({ ...hub.access, token: "hf_secret" });
  expect([seen, hub.requests.at(-1).authorization]).toEqual([[undefined], "Bearer hf_secret"]);
});

test("an unreachable hub is named with the root cause", async () => {
  const endpoint = await serveOnLoopback((request) => request.socket.destroy());
  await expect(resolveSource("a/b", { ...hub.access, endpoint })).rejects.toThrow(
    /Could not read a\/b from http.*: other side closed. Check/,
  );
});

test("a disk that fills up is reported as that, with no retry", async () => {
  const full = Object.assign(new Error("ENOSPC: no space left on device, write"), { code: "ENOSPC" });
  const source = await resolveSource("a/b", hub.access);
  const listener = {
    received: () => {
      throw full;
    },
    retrying: (line) => retries.push(line),
  };
  const error = await downloadFiles({ source, files: source.files, folder, access: hub.access }, listener).catch(
    toFailure,
  );
  expect([error.code, retries]).toEqual(["disk_full", []]);
  expect(error.message).toMatch(/disk is full.*Free some space/);
});

test("a listing whose pages never end is refused", async () => {
  const page = JSON.stringify(Array(1000).fill({ type: "file", path: "a", size: 1, oid: "0" }));
  const endpoint = await serveOnLoopback((_, response) =>
    response.writeHead(200, { link: `<${endpoint}/again>; rel="next"` }).end(page),
  );
  await expect(new HubRepository("a/b", { endpoint, timeoutMs: 10_000 }).list("main")).rejects.toThrow(
    /more than 10000 files/,
  );
});
