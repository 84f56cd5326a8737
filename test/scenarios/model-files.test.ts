// What happens to a user's files does not reach the artifacts that were made from them. The hub is a stand-in.
import { copyFileSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { fixture, scratch } from "../support/fixtures.js";
import { startHub } from "../support/hub.js";
import { convertFolder } from "../support/native.js";
import { paddock } from "../support/processes.js";
import { ROUTES, WHOLE_LIST } from "../support/replies.js";
import { startPaddock } from "../support/server.js";

/** A server cleans up as it closes. */
async function withServer(options, use) {
  const server = await startPaddock(options);
  return use(server).finally(server.close);
}
const expectList = async (server, model) => expect((await ROUTES.openai(server, model)).text).toMatch(WHOLE_LIST);

describe("the conversions of a models folder", () => {
  const [data, modelsPath] = [scratch(), join(scratch(), "models")];
  const artifacts = () => readdirSync(join(data, "artifacts"));
  const run = (use) => withServer({ data, modelsPath, hub: hub.access }, use);
  let hub;

  beforeAll(async () => {
    hub = await startHub();
    hub.add("acme/lister", fixture("tiny-lister"));
    mkdirSync(modelsPath);
    writeFileSync(join(modelsPath, "fetched.yaml"), "parameters: {model: acme/lister}");
  });

  test.each([
    ["missing", () => undefined],
    [
      "a disk that is not mounted, with a stray file",
      () => (mkdirSync(modelsPath), writeFileSync(join(modelsPath, "a.txt"), "")),
    ],
    ["not a folder", () => writeFileSync(modelsPath, "")],
  ])("outlast two starts while it is %s", async (_, replace) => {
    await run((server) => expectList(server, "fetched"));
    const converted = artifacts();
    renameSync(modelsPath, `${modelsPath}.away`);
    replace();
    try {
      for (let starts = 0; starts < 2; starts++) await run((server) => server.call("/v1/models"));
    } finally {
      rmSync(modelsPath, { recursive: true, force: true });
      renameSync(`${modelsPath}.away`, modelsPath);
    }
    expect([converted.length, artifacts()]).toEqual([1, converted]);
    hub.requests.length = 0;
    await run((server) => expectList(server, "fetched"));
    expect(hub.requests).toEqual([]);
  });

  test("go once the folder is read, and no longer names them", async () => {
    await run((server) => expectList(server, "fetched"));
    rmSync(join(modelsPath, "fetched.yaml"));
    await run(() => expect.poll(artifacts).toEqual([]));
  });
});

test("a submitted GGUF can be overwritten or deleted, and its submission still answers and is backed up", async () => {
  const [data, saved, file] = [scratch(), join(scratch(), "saved"), join(scratch(), "weights.gguf")];
  copyFileSync(await convertFolder(fixture("tiny-lister")), file);
  const { submission_id: id } = await withServer({ data }, (server) => server.deploy({ model_repo: file }));

  // In place, so that a hard link would change too.
  writeFileSync(file, readFileSync(await convertFolder(fixture("tiny-thinker"))));
  const backup = await paddock(["backup", saved, "--data", data]);
  expect(backup.code, backup.stderr).toBe(0);
  await withServer({ data }, (server) => expectList(server, id));
  rmSync(file);
  await withServer({ data: saved }, (server) => expectList(server, id));
});
