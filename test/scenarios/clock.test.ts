// Steps of the wall clock, under a whole server. The models, the hub and the clocks are stand-ins.
import { beforeAll, expect, test } from "vitest";
import { passTime, stepClock } from "../support/clock.js";
import { startEcho } from "../support/echo.js";
import { fixture, scratch, until } from "../support/fixtures.js";
import { startHub } from "../support/hub.js";
import { startPaddock } from "../support/server.js";

const [HOUR_MS, DAY_MS, YEAR_MS] = [3600e3, 24 * 3600e3, 365 * 24 * 3600e3];
const data = scratch();
let echo, hub, server;

const start = async () => (server = await startPaddock({ data, hub: hub.access, firstRetryMs: 500 }));
/** A server sweeps as it closes. */
const restart = () => server.close().then(start);
async function converse() {
  const battle = await server.ok("/v1/battles", { character: "ada", message: "Hello." });
  const response = await server.ok("/v1/responses", { model: "owner/one", input: "Hello." });
  const [guest] = await server.guests({ expires_in_hours: 24 });
  const statusOf = async (path, as = server) => (await as.call(path)).status;
  return async () => [
    await statusOf(`/v1/battles/${battle.id}`),
    await statusOf(`/v1/responses/${response.id}`),
    await statusOf("/v1/account", server.as(guest.invite.token)),
  ];
}
const [KEPT, GONE] = [
  [200, 200, 200],
  [404, 404, 401],
];

beforeAll(async () => {
  [echo, hub] = [await startEcho(), await startHub()];
  await start();
  await Promise.all(["one", "two"].map((name) => server.deploy(echo.model(name))));
  await server.ok("/v1/arena/settings", { retention_days: 20 }, "PATCH");
});

test("a clock that is a year ahead for a while, even over a restart, erases nothing", async () => {
  const statuses = await converse();
  stepClock(YEAR_MS);
  await restart();
  passTime(HOUR_MS);
  await restart();
  stepClock(-YEAR_MS);
  await restart();
  expect(await statuses()).toEqual(KEPT);
});

test.each([YEAR_MS, -YEAR_MS])("what is written while it is %d ms off is kept for its usual time", async (ms) => {
  stepClock(ms);
  const statuses = await converse();
  await restart();
  stepClock(-ms);
  await restart();
  expect(await statuses()).toEqual(KEPT);
  passTime(31 * DAY_MS);
  await restart();
  expect(await statuses()).toEqual(GONE);
});

test("after a month and more without running, invites have expired, and text is erased within a day", async () => {
  const statuses = await converse();
  await server.close();
  stepClock(40 * DAY_MS);
  await start();
  expect(await statuses()).toEqual([200, 200, 401]);
  passTime(DAY_MS / 2);
  await restart();
  await restart();
  expect(await statuses()).toEqual(GONE);
});

test("a step back stalls no build, and a name still goes to the newest submission", async () => {
  hub.add("acme/tiny", fixture("tiny-llama"));
  let isDown = true;
  hub.intercept = ({ response }) => isDown && response.writeHead(503).end();
  const id = await server.start({
    model_repo: "acme/tiny",
    generation_params: { max_output_tokens: 2, stopping_words: [] },
  });
  await until(async () => JSON.stringify((await server.info(id)).logs).includes("retrying"));
  stepClock(-HOUR_MS);
  isDown = false;
  await until(async () => (await server.info(id)).status === "deployed");
  const { submission_id } = await server.deploy(echo.model("one"));
  stepClock(-YEAR_MS);
  const newest = await server.deploy(echo.model("one"));
  expect(newest.submission_id).not.toBe(submission_id);
  expect((await server.ok("/v1/responses", { model: "owner/one", input: "Hello." })).model).toBe(newest.submission_id);
});
