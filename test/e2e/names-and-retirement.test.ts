// Neither another developer nor a lost vote takes a model from the app that calls it. The hub and the URL are stand-ins.
import { beforeAll, describe, expect, test } from "vitest";
import { passTime } from "../support/clock.js";
import { fixture, until } from "../support/fixtures.js";
import { startHub } from "../support/hub.js";
import { battleOf, deployAll, ROUTES } from "../support/replies.js";
import { startPaddock } from "../support/server.js";
import { startUpstream, UPSTREAM_KEY } from "../support/upstream.js";

describe("a repository's name", () => {
  const NAME = "acme/lister";
  let admin, ada, bob, app;
  let count = 0;

  beforeAll(async () => {
    const hub = await startHub();
    hub.add(NAME, fixture("tiny-lister"));
    const server = await startPaddock({ hub: hub.access });
    admin = server.as((await server.ok("/v1/keys", { name: "ops", role: "admin" })).key);
    const caller = async (name, role) => server.as((await admin.ok("/v1/keys", { name, role })).key);
    [ada, bob, app] = [await caller("ada", "developer"), await caller("bob", "developer"), await caller("app", "user")];
  });

  /** Version N writes N lines, so a reply shows who wrote it in any dialect. */
  async function submit(api, more) {
    await api.deploy({ model_repo: NAME, generation_params: { stopping_words: [`\n${++count}.`] }, ...more });
    return count;
  }
  const versionFor = async (api, model, route = "openai") => (await ROUTES[route](api, model)).text.split("\n").length;
  const versions = (model) => Promise.all([app, ada, bob, admin].map((api) => versionFor(api, model)));

  test("stays with the account that deployed it first, but for a caller with a submission of their own", async () => {
    const [first, rival] = [await submit(ada), await submit(bob)];
    expect(await versions(NAME)).toEqual([first, first, rival, first]);
    for (const route of Object.keys(ROUTES)) {
      expect([await versionFor(app, NAME, route), await versionFor(bob, NAME, route)], route).toEqual([first, rival]);
    }
    const newer = await submit(ada);
    expect(await versions(NAME)).toEqual([newer, newer, rival, newer]);
    expect(await versions("acme-lister_v1")).toEqual([1, 1, 1, 1]);
  });

  test("cannot be promoted while it could mean several submissions", async () => {
    const { status, body } = await admin.call("/v1/endpoints/app/promote", { model: NAME });
    expect(status).toBe(409);
    for (const version of [1, 2, 3]) expect(body.error.message).toContain(`acme-lister_v${version}`);
    expect((await admin.ok("/v1/endpoints")).data).toEqual([]);
  });

  test("does not move for a comparison, and nor does the default model", async () => {
    const before = [await versions(NAME), await versions(undefined)];
    for (const api of [ada, bob, admin]) await submit(api, { for_comparison: true });
    expect([await versions(NAME), await versions(undefined)]).toEqual(before);
  });

  test("goes to an admin's submission, and comes back when that leaves", async () => {
    const own = await submit(admin);
    expect(await versions(NAME)).toEqual([own, 3, 2, own]);
    await admin.ok(`/models/acme-lister_v${own}/deactivate`);
    expect(await versionFor(app, NAME)).toBe(3);
  });
});

describe("a model that loses in the arena", () => {
  const NEEDED = ["called", "called on Chaiverse's route", "served", "one rollback away", "two rollbacks away"];
  const UNNEEDED = ["never called", "called eight days ago", "only evaluated"];
  let server, ids;
  const promote = (model) => server.ok("/v1/endpoints/app/promote", { model });

  beforeAll(async () => {
    const { url } = await startUpstream();
    server = await startPaddock();
    const atUrl = (stopping_words) => ({
      ...{ model_repo: "owner/big", url, url_key: UPSTREAM_KEY, formatter: "chatml" },
      generation_params: { stopping_words },
    });
    const losers = [...NEEDED, ...UNNEEDED];
    ids = await deployAll(server, {
      ...{ baseline: atUrl([]), untried: atUrl([]) },
      ...Object.fromEntries(losers.map((label) => [label, atUrl(["\n"])])),
    });
    await ROUTES.openai(server, ids["called eight days ago"]);
    passTime(2 * 86_400_000);
    await ROUTES.openai(server, ids.called);
    passTime(6 * 86_400_000);
    await server.chat(ids["called on Chaiverse's route"]);
    for (const label of ["two rollbacks away", "one rollback away", "served"]) await promote(ids[label]);
    await server.ok(`/models/${ids["only evaluated"]}/evaluate?kind=character`);
    await until(
      async () => (await server.ok(`/v1/submissions/${ids["only evaluated"]}/evaluations`)).data[0].state === "done",
    );

    await server.ok(
      "/v1/arena/settings",
      { auto_retire: false, grace_hours: 0, min_voters: 2, baseline: ids.baseline },
      "PATCH",
    );
    const choose = ({ a }) => (a.includes("\n") ? "a" : "b");
    for (const label of losers) {
      for (let votes = 0; votes < 11; votes++) await battleOf(server, [ids.baseline, ids[label]], { choose });
    }
    await server.ok("/auto_deactivate?dryrun=False", {});
  });

  test.each(UNNEEDED)("is torn down if it was %s", async (label) => {
    await expect.poll(async () => (await server.info(ids[label])).status).toBe("torndown");
  });

  test.each(NEEDED)("stays deployed, and says why, if it is %s", async (label) => {
    expect(await server.info(ids[label])).toMatchObject({
      status: "deployed",
      retirement: { rule: "evidence", kept_because: expect.stringMatching(/\w/), teardown_at: null },
    });
    expect((await ROUTES.openai(server, ids[label])).text).toMatch(/^Reply \d+$/);
  });

  test("is in no more battles", async () => {
    const [voter] = await server.guests({ count: 1 });
    for (let votes = 0; votes < 10; votes++) {
      const { id } = await voter.ok("/v1/battles/next", {});
      const { sides } = (await voter.ok(`/v1/battles/${id}/vote`, { winner: "tie" })).result;
      expect([sides.a.model, sides.b.model].sort()).toEqual([ids.baseline, ids.untried].sort());
    }
  });

  test("cannot be taken from a rollback, at any depth, until the endpoint forgets it", async () => {
    const targets = [ids["one rollback away"], ids["two rollbacks away"]];
    for (const id of targets) {
      const { status, body } = await server.call(`/models/${id}/teardown`, {});
      expect([status, body.error?.message]).toEqual([409, expect.stringContaining("app")]);
    }
    for (const model of targets) {
      expect((await server.ok("/v1/endpoints/app/rollback", {})).arms[0]).toMatchObject({ model, weight: 100 });
    }

    await promote(ids.baseline);
    await server.ok("/v1/endpoints/app", { previous: null }, "PATCH");
    expect((await server.call("/v1/endpoints/app/rollback", {})).status).toBe(409);
    expect((await server.ok(`/models/${targets[1]}/teardown`, {})).status).toBe("torndown");
  });
});
