// Two servers on one PostgreSQL. A stand-in upstream holds the replies open.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { scratch, until } from "../support/fixtures.js";
import { HI, reading, startHeldUpstream } from "../support/held-streams.js";
import { install, rendered } from "./support/installation.js";

const API_KEY = "the-admins";
const ASK = { model: "held", messages: HI };
let upstream, first, second;

const newKey = (name, limits) => first.ok("/v1/keys", { name, role: "user", ...limits });
const stream = (server, { key }) => reading(server.as(key).openai.chat.completions.create({ ...ASK, stream: true }));

beforeAll(async () => {
  upstream = await startHeldUpstream();
  const [{ serve }, MODELS_PATH] = [await install(), scratch()];
  writeFileSync(join(MODELS_PATH, "held.yaml"), upstream.files["held.yaml"]);
  [first, second] = [await serve({ API_KEY, MODELS_PATH }), await serve({ API_KEY, MODELS_PATH })].map((each) =>
    each.as(API_KEY),
  );
  await first.ok("/v1/keys", { name: "ops", role: "admin" });
});

test("a key that is revoked on one server loses its stream on the other", async () => {
  const key = await newKey("leaked");
  const { ended } = await stream(second, key);
  await first.ok(`/v1/keys/${key.id}`, undefined, "DELETE");
  expect(await ended).toMatch(/^That key has been revoked/);
});

test("an admin sees and cancels the other server's request", async () => {
  const { ended } = await stream(second, await newKey("busy"));
  const listed = async () => (await first.ok("/v1/requests")).data.find(({ account }) => account === "busy");
  await first.ok(`/v1/requests/${(await until(listed)).id}`, undefined, "DELETE");
  expect(await ended).toMatch(/^An admin cancelled this request/);
  await expect.poll(listed).toBe(undefined);
});

test("usage is summed, and what one server served counts against the limit on the other", async () => {
  upstream.answersAtOnce = true;
  const { id, key } = await newKey("shop", { tokens_per_day: 1000 });
  const { usage } = await first.as(key).ok("/v1/chat/completions", ASK);
  const long = [{ role: "user", content: "word ".repeat(1000) }];
  const more = (await second.as(key).ok("/v1/chat/completions", { ...ASK, messages: long })).usage;
  for (const server of [first, second]) {
    await expect
      .poll(async () => (await server.ok("/v1/keys")).data.find((each) => each.id === id).usage)
      .toMatchObject({ requests: 2, prompt_tokens: usage.prompt_tokens + more.prompt_tokens });
  }
  // Polling with requests that compute would use the limit up by itself, so these fail just after they are admitted.
  const probe = () => first.as(key).call("/v1/embeddings", { model: "held", input: "a" });
  await expect.poll(async () => (await probe()).body.error.message).toMatch(/limit of 1000 tokens a day/);
});

test("the chart gives a pod longer to stop than its server waits", async () => {
  const chart = await rendered("any", { image: "paddock", s3: { bucket: "b" }, server: { stopGraceSeconds: 100 } });
  const objects = parseAllDocuments(chart).map((document) => document.toJS());
  const { spec } = objects.find((each) => each?.kind === "Deployment").spec.template;
  expect(spec.containers[0].env).toContainEqual({ name: "PADDOCK_STOP_GRACE", value: "100" });
  expect(spec.terminationGracePeriodSeconds).toBe(120);
});
