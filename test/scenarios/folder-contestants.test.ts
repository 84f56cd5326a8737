// A model of the folder, or from a gallery, can do what a submission can. The hub is a stand-in.
import { copyFileSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { fixture, scratch, until } from "../support/fixtures.js";
import { startOnFolder } from "../support/folder.js";
import { startHub } from "../support/hub.js";
import { convertFolder } from "../support/native.js";
import { ANSWER, battleOf, boardOf, deployAll, deployBlend, pinnedId, QUESTION, ROUTES } from "../support/replies.js";

const config = (max_tokens, more) =>
  JSON.stringify({ parameters: { model: "lister.gguf", temperature: 0, max_tokens }, ...more });
const [ONE_LINE, TWO_LINES] = ["Steps to row:", "Steps to row:\n1. row 1"];
const INDEX = `- name: installed
  config_file: {parameters: {model: installed.gguf, temperature: 0, max_tokens: 2}}
  files: [{filename: installed.gguf, uri: "huggingface://acme/gallery/lister.gguf"}]`;
const textOf = async (model) => (await ROUTES.openai(server, model)).text;
let server, rival, second;

beforeAll(async () => {
  const [hub, gallery, lister] = [await startHub(), scratch(), await convertFolder(fixture("tiny-lister"))];
  writeFileSync(join(gallery, "index.yaml"), INDEX);
  copyFileSync(lister, join(gallery, "lister.gguf"));
  const files = hub.add("acme/gallery", gallery);
  hub.add("acme/reward", fixture("tiny-reward-1"));
  // A gallery's files are asked for whole.
  hub.intercept = ({ file, start, response }) =>
    start === undefined && files.has(file) && response.writeHead(200).end(files.get(file).content);
  server = await startOnFolder(
    { "lister.gguf": readFileSync(lister), "local.yaml": config(2), "edited.yaml": config(2) },
    { hub: hub.access },
  );
  await server.ok("/models/galleries", { name: "acme", url: "huggingface://acme/gallery/index.yaml" });
  const { uuid } = await server.ok("/models/apply", { id: "acme@installed" });
  await until(async () => (await server.ok(`/models/jobs/${uuid}`)).processed);
  await server.ok("/v1/arena/settings", { auto_retire: false }, "PATCH");
  const submission = { model_repo: lister, generation_params: { temperature: 0, max_output_tokens: 4 } };
  ({ rival, second } = await deployAll(server, { rival: submission, second: submission }));
});

test("no model of the folder is in a battle until it is named", async () => {
  await textOf("local");
  const [voter] = await server.guests({ count: 1 });
  for (let votes = 0; votes < 5; votes++) {
    const { id } = await voter.ok("/v1/battles/next", {});
    const { sides } = (await voter.ok(`/v1/battles/${id}/vote`, { winner: "tie" })).result;
    expect([sides.a.model, sides.b.model].sort()).toEqual([rival, second]);
  }
});

describe.each(["local", "installed"])("%s", (name) => {
  test("enters an invite's battles and prepared ones, and has a row on the board", async () => {
    const [side] = await battleOf(server, [name, rival]);
    expect(side).toMatchObject({ model: pinnedId(name), text: ONE_LINE });

    await server.ok("/v1/arena/prepared", { count: 1, models: [name, second] });
    await expect.poll(() => server.ok("/v1/arena/prepared")).toMatchObject({ queued: 0, ready: 1 });
    const [voter] = await server.guests({ models: [name, second] });
    await voter.ok(`/v1/battles/${(await voter.ok("/v1/battles/next", {})).id}/vote`, { winner: "tie" });
    expect((await server.ok("/v1/arena/prepared")).ready).toBe(0);
    expect((await boardOf(server))[side.model].ties).toBe(2);
  });

  test("takes a thumb", async () => {
    const { id, model } = (await ROUTES.openai(server, name)).body;
    const feedback = await server.ok("/v1/feedback", { completion_id: id, kind: "thumbs_up" });
    expect([model, feedback.model]).toEqual([name, pinnedId(name)]);
    expect((await server.ok(`/feedback/${feedback.model}`)).thumbs_up).toBe(1);
  });

  test("serves an endpoint", async () => {
    const { arms } = await server.ok(`/v1/endpoints/${name}-app/promote`, { model: name });
    expect(arms).toMatchObject([{ model: pinnedId(name), weight: 100 }]);
    expect(await textOf(`${name}-app`)).toBe(ONE_LINE);
  });

  test("is a member of a blend", async () => {
    const blend = await deployBlend(server, { submissions: [name, rival] });
    const texts = new Set();
    for (let seed = 0; seed < 16; seed++) texts.add((await ROUTES.openai(server, blend, { seed })).text);
    expect([...texts].sort()).toEqual([ONE_LINE, TWO_LINES]);
  });
});

test("one acts as the judge", async () => {
  await server.ok("/v1/evaluation/settings", { judge: "local" }, "PATCH");
  await server.ok(`/models/${rival}/evaluate?kind=judge`);
  const judged = async () =>
    (await server.ok(`/v1/submissions/${rival}/evaluations`)).data.find(({ kind }) => kind === "judge");
  await until(async () => !["queued", "running"].includes((await judged()).state), 100_000);
  // It was asked, and a list is no rating.
  expect(await judged()).toMatchObject({ state: "withheld", reason: expect.stringContaining("local") });
});

test("a config gives one a reward model", async () => {
  const reward = { reward_repo: "acme/reward", reward_formatter: "vicuna" };
  server.write("rewarded.yaml", config(2, { ...reward, generation_params: { temperature: 2, best_of: 3 } }));
  await expect.poll(async () => (await server.call("/v1/models/rewarded")).status).toBe(200);
  const { text, body } = await ROUTES.openai(server, "rewarded", { seed: 1, return_candidates: true });
  expect([body.scorer, body.candidates.length, text]).toEqual(["reward", 3, body.candidates[0].text]);
  expect(body.candidates[0].reward_input).toMatch(/^### Instruction:/);
  expect(body.candidates[0].reward_input).toContain(QUESTION);
});

test("a name follows its edited files, while an endpoint and the votes stay with what they had", async () => {
  const [before] = await battleOf(server, ["edited", rival]);
  await server.ok("/v1/endpoints/pinned/promote", { model: "edited" });

  server.write("edited.yaml", config(4));
  await expect.poll(() => textOf("edited")).toBe(TWO_LINES);
  const [after] = await battleOf(server, ["edited", rival]);
  expect([after.text, after.model === before.model, await textOf("pinned")]).toEqual([TWO_LINES, false, ONE_LINE]);
  const board = await boardOf(server);
  expect([board[before.model].ties, board[after.model].ties]).toEqual([1, 1]);

  server.write("own.gguf", readFileSync(join(server.folder, "lister.gguf")));
  server.write("own.yaml", "parameters: {model: own.gguf, temperature: 0}");
  await expect.poll(async () => (await server.call("/v1/models/own")).status).toBe(200);
  await server.ok("/v1/endpoints/pinned/promote", { model: "own" });
  const list = await textOf("pinned");
  server.write("own.gguf", readFileSync(await convertFolder(fixture("tiny-thinker"))));
  await expect.poll(() => textOf("own")).toBe(ANSWER);
  expect([list.startsWith(TWO_LINES), await textOf("pinned")]).toEqual([true, list]);
  await server.ok("/v1/endpoints/pinned/rollback", {});
  expect(await textOf("pinned")).toBe(ONE_LINE);
});

async function addModel(name) {
  server.write(`${name}.yaml`, config(3));
  await expect.poll(async () => (await server.call(`/v1/models/${name}`)).status).toBe(200);
}

test("a comparison's variant leaves one its name", async () => {
  await addModel("base");
  const before = await textOf("base");
  const variant = { parent: "base", for_comparison: true, generation_params: { max_output_tokens: 1 } };
  const { submission_id } = await server.deploy(variant);
  expect(await textOf(submission_id)).not.toBe(before);
  expect(await textOf("base")).toBe(before);
});

test("one named chat can be removed, though Chaiverse's route has the same shape", async () => {
  await addModel("chat");
  const { uuid } = await server.ok("/models/delete/chat", {});
  await until(async () => (await server.ok(`/models/jobs/${uuid}`)).processed);
  expect((await server.ok("/v1/models")).data.map(({ id }) => id)).not.toContain("chat");
});

// It is last, since the first key locks the server.
test("only an admin has one copied into the store", async () => {
  await addModel("private");
  const admin = server.as((await server.ok("/v1/keys", { name: "boss", role: "admin" })).key);
  const developer = server.as((await admin.ok("/v1/keys", { name: "dev", role: "developer" })).key);
  const blend = { submissions: ["private", rival] };
  const refused = await developer.call("/models/submit_blend", blend);
  expect([refused.status, refused.body.error.message]).toEqual([403, expect.stringContaining("only an admin")]);
  await admin.ok("/v1/endpoints/private-app/promote", { model: "private" });
  await developer.ok("/models/submit_blend", blend);
});
