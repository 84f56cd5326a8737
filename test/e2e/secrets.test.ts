// No secret reaches a log, a reply or the process list. Every secret that is chosen here holds the word SECRET.
import { execFileSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { expect, test } from "vitest";
import { resolveSource } from "../../src/hub/resolve.js";
import { shownUri } from "../../src/input/secrets.js";
import { openPostgres } from "../../src/server/db/postgres.js";
import { scratch, until } from "../support/fixtures.js";
import { serveOnLoopback } from "../support/hub.js";
import { childrenOf, serve } from "../support/processes.js";

const BACKEND = resolve("test/support/stand-in-backend.js");
const messages = [{ role: "user", content: "Hi" }];
const withLogin = (url) => url.replace("//", "//ada:SECRET@");
/** It refuses everything but a list of models, and repeats the key, as some servers do. */
const startTelltale = () =>
  serveOnLoopback(({ url, headers }, response) =>
    url === "/v1/models" ? response.end('{"data":[]}') : response.writeHead(403).end(`Bad ${headers.authorization}`),
  );
const commandsUnder = (parent) =>
  childrenOf(parent).flatMap((pid) => [
    execFileSync("ps", ["-ww", "-o", "args=", "-p", String(pid)], { encoding: "utf8" }).trim(),
    ...commandsUnder(pid),
  ]);

test("a key that is given as a flag is not in the list of processes", async () => {
  const server = await serve(["--data", scratch(), "--api-keys", "admin-SECRET"]);
  expect(
    execFileSync("ps", ["-ww", "-o", "args=", "-p", String(server.child.pid)])
      .toString()
      .trim(),
  ).toBe("paddock serve");
  expect((await server.as("admin-SECRET").ok("/v1/account")).role).toBe("admin");
});

test("a server that logs everything, and is refused everywhere, shows none", async () => {
  const [url, root] = [await startTelltale(), scratch()];
  mkdirSync(join(root, "models"));
  const configs = `
- {name: far, backend: cloud-proxy, proxy: {upstream_url: "${url}/v1", api_key_env: UPSTREAM_KEY}}
- {name: grpc, backend: own, parameters: {model: unary}}
- {name: login, backend: cloud-proxy, proxy: {upstream_url: "${withLogin(url)}/v1"}}
- {name: weights, parameters: {model: "${withLogin(url)}/a.gguf?sign=SECRET"}}`;
  writeFileSync(join(root, "models", "all.yaml"), configs);
  const env = {
    API_KEY: "admin-SECRET",
    HF_ENDPOINT: url,
    HF_TOKEN: "hf_SECRET",
    UPSTREAM_KEY: "sk-SECRET",
    LOCALAI_GRPC_AUTH_TOKEN: "grpc-SECRET",
    EXTERNAL_GRPC_BACKENDS: `own:${BACKEND}`,
    GALLERIES: JSON.stringify([{ name: "own", url: `${withLogin(url)}/index.yaml?sign=SECRET` }]),
  };
  const server = await serve(["--data", join(root, "data"), "--debug"], { env, cwd: root });
  const [admin, replies] = [server.as(env.API_KEY), []];
  async function ask(status, path, body, { caller = admin, method } = {}) {
    const response = await caller.call(path, body, method && { method });
    expect(response.status, `${path}: ${JSON.stringify(response.body)}`).toBe(status);
    replies.push(response.body);
    return response.body;
  }

  const { key } = await admin.ok("/v1/keys", { name: "ops", role: "admin" });
  const [guest] = await admin.guests({});
  await ask(200, "/v1/account", undefined, { caller: server.as(key) });
  await ask(403, "/v1/keys", undefined, { caller: guest });
  await ask(200, `/invite/${guest.invite.token}`);
  await ask(401, "/v1/account", undefined, { caller: server.as("wrong-SECRET") });
  for (const [model, status] of Object.entries({ far: 500, grpc: 200, login: 500, weights: 422 })) {
    await ask(status, "/v1/chat/completions", { model, messages });
  }
  const commands = commandsUnder(server.child.pid).map((each) =>
    each.replace(/^\S+ \S+\/(\S+\/)/, "$1").replace(/\d+$/, ""),
  );
  expect(commands.sort()).toEqual([
    "bridge/main.js",
    "bridge/main.js",
    "support/stand-in-backend.js --addr 127.0.0.1:",
  ]);

  for (const hf_token of [undefined, "hf_own_SECRET"]) {
    const info = await admin.submit({ model_repo: "a/b", hf_token });
    expect(info.error.message).toContain("HTTP 403: Bad Bearer …");
    replies.push(info);
  }
  const { uuid } = await ask(200, "/models/apply", { url: `${withLogin(url)}/a.yaml?sign=SECRET` });
  await until(async () => (await ask(200, `/models/jobs/${uuid}`)).error);
  await ask(422, "/models/available");
  await ask(400, "/models/submit", { model_repo: `${withLogin(url)}/a/b`, formatter: [{ hf_token: "SECRET" }] });
  await ask(400, "/v1/evaluation/settings", { judge_url: withLogin(url) }, { method: "PATCH" });
  for (const path of ["/models/galleries", "/v1/folder", "/v1/keys", "/v1/invites", "/v1/system"]) await ask(200, path);
  const metrics = await fetch(`${server.url}/metrics`, { headers: { authorization: `Bearer ${key}` } });

  const shown = [
    server.stdout,
    server.stderr,
    await metrics.text(),
    ...replies.map((each) => JSON.stringify(each)),
  ].join("\n");
  expect(server.stderr).toContain('"level":20');
  // A worker's token is known only by its shape.
  const secret = new RegExp(`SECRET|${key.slice(-32)}|${guest.invite.token.slice(-32)}|[0-9a-f]{64}`);
  expect(shown.split("\n").filter((line) => secret.test(line))).toEqual([]);
});

test.each([
  ["https://ada:SECRET@host/a?sign=SECRET", "https://host/a"],
  ["https://SECRET@host/a", "https://host/a"],
  ["https://ada:a/SECRET@host/a", "https://host/a"],
  ["https://ada:a@SECRET@host/a", "https://host/a"],
  ["http://host:8080/a.yaml@main", "http://host:8080/a.yaml@main"],
  ["huggingface://a/b/c.gguf@main", "huggingface://a/b/c.gguf@main"],
])("%s is shown as %s", (uri, shown) => expect(shownUri(uri)).toBe(shown));

test("the password of a database or a hub is in no error", async () => {
  const address = new URL(await startTelltale()).host;
  const attempts = [
    () => openPostgres(`postgres://ada:SECRET@${address}/db`),
    () => openPostgres(`postgres://ada:a/SECRET@${address}/db`),
    () => openPostgres(`mysql://ada:SECRET@${address}/db`),
    () => resolveSource("a/b", { endpoint: `http://ada:SECRET@${address}`, timeoutMs: 10_000 }),
  ];
  for (const attempt of attempts) {
    const error = await attempt().catch((thrown) => thrown);
    expect(error.message).toMatch(/DATABASE_URL|HF_ENDPOINT/);
    expect(error.message).not.toContain("SECRET");
  }
});
