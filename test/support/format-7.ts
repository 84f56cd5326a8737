// The data that test/fixtures/data/make-format-7.ts made, and what must be true of it after the upgrade.
import { cpSync, lstatSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import Sqlite from "better-sqlite3";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { fixture, readJson, scratch, variant, withConfig } from "./fixtures.js";
import { startHub } from "./hub.js";
import { battleOf, boardOf, WHOLE_LIST } from "./replies.js";
import { startPaddock } from "./server.js";
import { FORMER_PLACE } from "./stored-data.js";
import { startUpstream } from "./upstream.js";

/** Where the checked-in data says that its URL model is. No request goes there. */
export const FORMER_URL = "http://upstream.invalid";

/** What the pending submission was fetching. It shares no artifact with the others. */
export const lateModel = () => variant("tiny-lister", withConfig({ max_position_embeddings: 4096 }));

/** In every cell of a SQLite database. */
export function replaceInDatabase(path, replacements) {
  const db = new Sqlite(path);
  for (const table of db.prepare("select name from sqlite_master where type = 'table'").pluck().all()) {
    for (const { name } of db.pragma(`table_info(${table})`)) {
      const edit = db.prepare(`update ${table} set "${name}" = replace("${name}", :a, :b) where instr("${name}", :a)`);
      for (const [a, b] of Object.entries(replacements)) edit.run({ a, b });
    }
  }
  db.exec("vacuum").close();
}

const [PERSONA, QUESTION] = ["A ferry pilot.", "What now?"];
const ROUTES = {
  async openai(api, model, seed) {
    const messages = [
      { role: "system", content: PERSONA },
      { role: "user", content: QUESTION },
    ];
    const { prompt, choices } = await api.ok("/v1/chat/completions", { model, messages, seed, return_prompt: true });
    return { prompt, text: choices[0].message.content };
  },
  async chaiverse(api, model, seed) {
    const { model_input, model_output } = await api.ok(`/models/${model}/chat`, {
      ...{ memory: PERSONA, prompt: "Ada: The lamp is lit.", bot_name: "Ada", user_name: "You", seed },
      chat_history: [{ sender: "You", message: QUESTION }],
    });
    return { prompt: model_input, text: model_output };
  },
};

/** A model's prompt and text for three seeds, by route. */
export async function repliesOf(api, model, routes = Object.keys(ROUTES)) {
  const replies = Object.fromEntries(routes.map((route) => [route, []]));
  for (const route of routes) for (const seed of [1, 2, 3]) replies[route].push(await ROUTES[route](api, model, seed));
  return replies;
}

/** Locked, in plain lines, with every limit chosen, or a blend of such. */
const AS_RATED = [
  ...["locked", "pygmalion", "tenth", "rewarded", "allChosen", "file", "trained"],
  ...["plainBlend", "rewardBlend", "retired", "tornDown"],
];
/** A battle gave each of these a limit or a stop that it had not chosen. */
const CHANGED = ["template", "oneChosen", "chatml", "url", "mixedBlend"];
const countsOf = (row) => [row?.wins ?? 0, row?.ties ?? 0, row?.losses ?? 0];
const pick = (object, keys) => Object.fromEntries(keys.map((key) => [key, object[key]]));

/** Puts the data in `root` as its server left it, with a stand-in at its URL. Gives the PostgreSQL dump to match. */
export async function placeFormat7(root) {
  const places = { [FORMER_PLACE]: root, [FORMER_URL]: (await startUpstream()).url };
  cpSync(fixture("data/format-7"), root, { recursive: true });
  symlinkSync(join(root, "weights.gguf"), join(root, "data/artifacts", readJson(fixture("data/format-7.json")).link));
  replaceInDatabase(join(root, "data/paddock.db"), places);
  const dump = readFileSync(join(root, "postgres.sql"), "utf8");
  return Object.entries(places).reduce((all, [from, to]) => all.replaceAll(from, to), dump);
}

/**
 * `prepare({data, dump})` may move the records elsewhere. It gives a function that opens them, for a server's options.
 * The hub and the URL are stand-ins.
 */
export function format7Contract(prepare) {
  const { madeAt, keys, ids, moderation, replies, reads } = readJson(fixture("data/format-7.json"));
  const formerBoard = reads["/v1/arena/leaderboard"];
  const formerRow = (id) => formerBoard.models.find(({ model }) => model === id);
  const root = scratch();
  const [data, file] = [join(root, "data"), join(root, "weights.gguf")];
  let server, admin, hub, start;

  beforeAll(async () => {
    const dump = await placeFormat7(root);
    const open = await prepare({ data, dump });
    hub = await startHub();
    hub.add("acme/late", lateModel());
    hub.add("acme/thinker", fixture("tiny-thinker"));
    // On the day that it was made, so that nothing in it has expired.
    vi.useFakeTimers({ toFake: ["Date"], now: madeAt, shouldAdvanceTime: true });
    start = async () => {
      server = await startPaddock({ data, hub: hub.access, ...(await open()) });
      admin = server.as(keys.admin);
    };
    await start();
  });
  afterAll(() => vi.useRealTimers());

  test("keys, trainings and each submission's record are as they were", async () => {
    for (const path of ["/v1/keys", "/v1/trainings"]) {
      expect(await admin.ok(path)).toMatchObject(
        JSON.parse(JSON.stringify(reads[path]).replaceAll(FORMER_PLACE, root)),
      );
    }
    for (const [role, name] of Object.entries({ developer: "dev", rival: "eve", user: "app" })) {
      expect((await server.as(keys[role]).ok("/v1/account")).name).toBe(name);
    }
    const fields = ["submission_id", "developer_uid", "submission_type", "status", "timestamp", "model_name"];
    for (const label of [...AS_RATED, ...CHANGED]) {
      const former = pick(reads[`/models/${ids[label]}`], [...fields, "submissions", "lock_settings", "retirement"]);
      expect(await admin.info(ids[label])).toMatchObject(former);
    }
    const messages = [{ role: "user", content: "Hi" }];
    const named = await server.as(keys.user).ok("/v1/chat/completions", { model: "acme/lister", messages });
    expect(named.model).toBe(ids.tenth);
  });

  describe("a submission", () => {
    test.each(AS_RATED.filter((label) => ids[label] in replies))("replies as it was rated: %s", async (label) => {
      const id = ids[label];
      expect((await repliesOf(admin, id, ["chaiverse"])).chaiverse).toEqual(replies[id].chaiverse);
      const former = reads[`/models/${id}`].generation_params;
      const limits = ["stopping_words", "max_input_tokens", "max_output_tokens", "temperature", "top_p", "best_of"];
      if (former) expect((await admin.info(id)).generation_params).toMatchObject(pick(former, limits));
    });

    test.each(["locked", "pygmalion", "tenth", "plainBlend"])("keeps to one line for OpenAI too: %s", async (label) => {
      const textsOf = (each) => each.map(({ text }) => text);
      const { openai } = await repliesOf(admin, ids[label], ["openai"]);
      expect(textsOf(openai)).toEqual(textsOf(replies[ids[label]].chaiverse));
    });

    test.each(["template", "oneChosen", "chatml", "url"])(
      "gives everyone what OpenAI's clients got: %s",
      async (label) => {
        const { openai, chaiverse } = await repliesOf(admin, ids[label]);
        expect(openai).toEqual(replies[ids[label]].openai);
        expect(chaiverse.map(({ text }) => text)).toEqual(openai.map(({ text }) => text));
        expect((await admin.info(ids[label])).generation_params).toMatchObject({
          stopping_words: [],
          max_input_tokens: null,
          max_output_tokens: label === "oneChosen" ? 20 : null,
        });
      },
    );

    test("at a URL is still sent the samplers that nobody had set", async () => {
      const { chosen_params, generation_params } = await admin.info(ids.url);
      expect(generation_params).toMatchObject({ temperature: 1, top_k: 40, min_p: 0, repetition_penalty: 1 });
      expect(chosen_params).toEqual(expect.arrayContaining(["temperature", "top_k"]));
    });

    test("that was pending is deployed", async () => {
      expect(await admin.settled(ids.pending)).toMatchObject({ status: "deployed", developer_uid: "eve" });
      expect((await repliesOf(admin, ids.pending, ["openai"])).openai[0].text).toMatch(WHOLE_LIST);
    });
  });

  async function expectFormerVotes() {
    const board = await boardOf(admin);
    for (const id of AS_RATED.map((label) => ids[label])) {
      expect([countsOf(board[id]), board[`${id}@earlier`]], id).toEqual([countsOf(formerRow(id)), undefined]);
      expect(board[id].earlier_limits, id).not.toBe(true);
      expect(board[id].rating, id).toBeCloseTo(formerRow(id).rating, 2);
    }
    for (const id of CHANGED.map((label) => ids[label])) {
      const earlier = board[`${id}@earlier`];
      expect([countsOf(board[id]), countsOf(earlier)], id).toEqual([[0, 0, 0], countsOf(formerRow(id))]);
      expect(earlier).toMatchObject({ earlier_limits: true, rating: expect.closeTo(formerRow(id).rating, 2) });
    }
    expect((await admin.ok("/v1/arena/leaderboard")).votes).toBe(formerBoard.votes);
  }

  test("every vote stays on the board, and those under limits that are gone are marked", expectFormerVotes);

  test("endpoints keep their arms, and models their thumbs", async () => {
    const shapeOf = ({ name, arms, retention_days }) => [
      ...[name, retention_days],
      arms.map((arm) => pick(arm, ["model", "weight", "thumbs_up"])),
    ];
    expect((await admin.ok("/v1/endpoints")).data.map(shapeOf)).toEqual(reads["/v1/endpoints"].data.map(shapeOf));
    expect(await admin.ok(`/feedback/${ids.template}`)).toMatchObject({ thumbs_up: 1, thumbs_down: 0 });
    expect(await admin.ok(`/feedback/${ids.tenth}`)).toMatchObject({ thumbs_up: 0, thumbs_down: 1 });
  });

  async function expectFolderAndSafety() {
    for (const name of ["converted", "fetched"]) {
      expect(await repliesOf(admin, name, ["openai"])).toEqual(replies[name]);
    }
    const { category_scores } = (await admin.ok("/v1/moderations", { input: "Hi" })).results[0];
    expect(category_scores.rude).toBeCloseTo(moderation.rude, 2);
    const weights = hub.requests.filter(
      ({ file, start, toEnd }) => file === "model.safetensors" && start === 0 && toEnd,
    );
    expect(weights.filter(({ name }) => name !== "acme/late")).toEqual([]);
  }

  test("the folder's models and the safety model answer as they did, with no weights fetched", expectFolderAndSafety);

  test("a second start changes nothing, and needs the submitted GGUF no more", async () => {
    await server.close();
    const artifacts = readdirSync(join(data, "artifacts"));
    const links = artifacts.filter((name) => lstatSync(join(data, "artifacts", name)).isSymbolicLink());
    writeFileSync(file, "overwritten");
    await start();
    expect(links).toEqual([]);
    expect(await repliesOf(admin, ids.file)).toEqual(replies[ids.file]);
    await expectFormerVotes();
    await expectFolderAndSafety();
  });

  test("a battle that was prepared under limits that are gone is not counted for the model of today", async () => {
    const [voter] = await admin.guests({ models: [ids.template, ids.pygmalion] });
    const battle = await voter.ok("/v1/battles/next", {});
    const { sides } = (await voter.ok(`/v1/battles/${battle.id}/vote`, { winner: "tie" })).result;
    const side = sides.a.model === ids.pygmalion ? "b" : "a";
    const isWhole = WHOLE_LIST.test(battle.replies[side]);
    expect(countsOf((await boardOf(admin))[ids.template])).toEqual([0, isWhole ? 1 : 0, 0]);
  });

  test("one between models that are as they were rated still takes its vote", async () => {
    const [voter] = await admin.guests({ models: [ids.locked, ids.tenth] });
    await expect.poll(async () => (await admin.ok("/v1/arena/prepared")).queued).toBe(0);
    const { ready } = await admin.ok("/v1/arena/prepared");
    await voter.ok(`/v1/battles/${(await voter.ok("/v1/battles/next", {})).id}/vote`, { winner: "tie" });
    expect((await admin.ok("/v1/arena/prepared")).ready).toBe(ready - 1);
    expect((await boardOf(admin))[ids.locked].ties).toBe(formerRow(ids.locked).ties + 1);
  });

  test("a new vote goes to the model of today", async () => {
    const [side] = await battleOf(admin, [ids.chatml, ids.locked]);
    const board = await boardOf(admin);
    expect([side.text, countsOf(board[ids.chatml])]).toEqual([expect.stringMatching(WHOLE_LIST), [0, 1, 0]]);
    expect(countsOf(board[`${ids.chatml}@earlier`])).toEqual(countsOf(formerRow(ids.chatml)));
  });

  test("a rollback passes over a model that was torn down, and a retired one can be redeployed", async () => {
    for (const model of [ids.tenth, ids.allChosen]) {
      expect((await admin.ok("/v1/endpoints/app/rollback", {})).arms[0]).toMatchObject({ model, weight: 100 });
    }
    await admin.ok(`/models/${ids.retired}/redeploy`);
    expect((await admin.settled(ids.retired)).status).toBe("deployed");
    expect((await repliesOf(admin, ids.retired, ["openai"])).openai[0].text).toBe("Steps");
  });
}
