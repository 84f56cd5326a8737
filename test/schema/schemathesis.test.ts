// schemathesis against /openapi.json, on tiny models and the stand-ins for a hub and a gRPC back end.
import { copyFileSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { networkInterfaces } from "node:os";
import { basename, join, resolve } from "node:path";
import { beforeAll, expect, test } from "vitest";
import which from "which";
import { fixture, scratch, variant, withConfig } from "../support/fixtures.js";
import { tinyEmbedder } from "../support/folder.js";
import { serveOnLoopback, startHub } from "../support/hub.js";
import { convertFolder } from "../support/native.js";
import { launch, serve } from "../support/processes.js";

const { SCHEMATHESIS = "schemathesis", SCHEMA_SECONDS = "300", SCHEMA_FLAGS = "" } = process.env;
const KEY = "an-admin-key";
const CONFIGS = `
- {name: embedder, embeddings: true, parameters: {model: embedder.gguf}}
- {name: outside, backend: stand-in, parameters: {model: unary}}
- name: go
  parameters: {model: llama.gguf, max_tokens: 4}
  template:
    chat_message: "{{.RoleName}}: {{.Content}}{{with .FunctionCall}}{{toJson .}}{{end}}"
    chat: "{{range .Functions}}{{toJson .}}{{end}}{{.Metadata}}{{.Input}}"
    completion: "{{.Input}}"
`;
const CARD = JSON.stringify({ name: "Ada", description: "A keeper.", first_mes: "Come in." });
const SAVED_CHAT = JSON.stringify({ name: "You", is_user: true, mes: "Hello" });
/** The list that a name comes from, by "PATH NAME". The first match counts. */
const RULES = [
  ["/(embed|embeddings|rerank) model$", "embedders"],
  ["/(audio/.*|tts|images/generations) model$", "outside"],
  ["/models/.id./(deactivate|redeploy|teardown) id$", "spares"],
  [
    "^/(models|feedback|v1/submissions)/.* id$| (submissions?|models|baseline)$|/(promote|trainings|endpoints/.name.) model$",
    "submissions",
  ],
  [" (model|judge)$|^/v1/models/|/api/show name$", "models"],
  [" (model_repo|base|uri)$|/apply id$", "repositories"],
  [" reward_repo$", "rewards"],
  [" safety_model$", "filters"],
  ["/models/(edit|delete)/.* name$", "configs"],
  ["/endpoints/.* name$", "endpoints"],
  ["/responses/.* id$| previous_response_id$", "responses"],
  [" completion_id$", "completions"],
  ["/battles/.* id$", "battles"],
  [" characters?$", "characters"],
  ["^/v1/characters/.* id$", "uploaded characters"],
  ["/chats/.* id$| chats$", "chats"],
  ["/competitions/.* id$", "competitions"],
  ["/keys/.* id$", "keys"],
  ["/invites/.* id$", "invites"],
  ["/invite/.* token$", "tokens"],
  [" uuid$", "jobs"],
  ["/galleries url$", "galleries"],
  ["/assets/.* file$", "assets"],
  ["/generated-images/.* name$", "images"],
  ["/characters file$", "card files"],
  ["/chats file$", "chat files"],
];
const root = scratch();
let server, admin;

beforeAll(async () => {
  expect(Object.keys(networkInterfaces()), "Run it with npm run test:schema").toEqual(["lo"]);
  expect(which.sync(SCHEMATHESIS, { nothrow: true }), "pip install schemathesis, or set SCHEMATHESIS").toBeTruthy();
  const [hub, folder] = [await startHub(), join(root, "models")];
  for (const name of ["tiny-llama", "tiny-reward-1"]) hub.add(`a/${name}`, fixture(name));
  hub.add("a/filter", variant("tiny-reward-2", withConfig({ id2label: { 0: "toxic", 1: "Not toxic" } })));
  const gallery = await serveOnLoopback((_, response) => response.end("[]"));
  mkdirSync(folder);
  copyFileSync(await convertFolder(fixture("tiny-llama")), join(folder, "llama.gguf"));
  copyFileSync(await convertFolder(tinyEmbedder()), join(folder, "embedder.gguf"));
  writeFileSync(join(folder, "all.yaml"), CONFIGS);
  const configs = ["one", "two", "three"];
  for (const name of configs) {
    writeFileSync(join(folder, `${name}.yaml`), `name: ${name}\nparameters: {model: llama.gguf}`);
  }
  const env = {
    API_KEY: KEY,
    HF_ENDPOINT: hub.url,
    HF_HOME: join(root, "hf"),
    GALLERIES: JSON.stringify([{ name: "own", url: gallery }]),
    EXTERNAL_GRPC_BACKENDS: `stand-in:${resolve("test/support/stand-in-backend.js")}`,
  };
  server = await serve(["--data", join(root, "data"), "--models-path", folder], { env, cwd: root });
  admin = server.as(KEY);

  const generation_params = { max_output_tokens: 4, best_of: 2 };
  const deploy = async (more) =>
    (await admin.deploy({ model_repo: "a/tiny-llama", generation_params, ...more })).submission_id;
  const submissions = [await deploy({ reward_repo: "a/tiny-reward-1" }), await deploy({ formatter: "chatml" })];
  await admin.ok("/v1/evaluation/settings", { safety_model: "a/filter" }, "PATCH");
  const endpoints = ["app", "other", "third"];
  for (const name of endpoints) await admin.ok(`/v1/endpoints/${name}/promote`, { model: submissions[0] });
  const upload = async (path, body) => (await admin.call(path, undefined, { method: "POST", body })).body.id;
  const characters = (await admin.ok("/v1/characters")).data.map(({ id }) => id);
  const [{ invite }] = await admin.guests({});
  const messages = [{ role: "user", content: "Hi" }];
  const names = {
    submissions,
    endpoints,
    configs,
    characters,
    spares: [await deploy()],
    models: [...submissions, "app", "go", "outside"],
    embedders: ["embedder", "outside"],
    outside: ["outside"],
    repositories: ["a/tiny-llama"],
    filters: ["a/filter"],
    rewards: ["a/tiny-reward-1"],
    responses: [(await admin.ok("/v1/responses", { model: "app", input: "Hi" })).id],
    completions: [(await admin.ok("/v1/chat/completions", { model: "app", messages })).id],
    battles: [(await admin.ok("/v1/battles", { character: characters[0], message: "Hi" })).id],
    "uploaded characters": [await upload("/v1/characters", CARD)],
    chats: [await upload("/v1/chats", SAVED_CHAT)],
    competitions: [(await admin.ok("/competitions", { competition_id: "cup" })).competition_id],
    keys: [(await admin.ok("/v1/keys", { name: "ops", role: "admin" })).id],
    invites: [(await admin.guests({}))[0].invite.id],
    tokens: [invite.token],
    jobs: [(await admin.ok("/models/apply", { id: "none" })).uuid],
    galleries: [gallery],
    assets: readdirSync("dist/web/assets"),
    images: [basename((await admin.ok("/v1/images/generations", { model: "outside", prompt: "A lamp" })).data[0].url)],
    "card files": [CARD],
    "chat files": [SAVED_CHAT],
  };
  expect(Object.values(names).flat()).not.toContain(undefined);
  writeFileSync(join(root, "known.json"), JSON.stringify({ rules: RULES, names }));
});

const countBy = (items, keyOf) =>
  items.map(keyOf).reduce((counts, key) => Object.assign(counts, { [key]: (counts[key] ?? 0) + 1 }), {});

test("no generated request gets a 500, or ends the server", async () => {
  const flags = ["--max-time", SCHEMA_SECONDS, "--phases", "fuzzing", ...SCHEMA_FLAGS.split(" ").filter(Boolean)];
  const run = launch(
    ["--config-file", resolve("test/schema/schemathesis.toml"), "run", `${server.url}/openapi.json`, ...flags],
    {
      program: [SCHEMATHESIS],
      cwd: root,
      env: {
        SCHEMATHESIS_HOOKS: resolve("test/schema/hooks.py"),
        SCHEMA_FOLDER: root,
        PADDOCK_KEY: KEY,
        PYTHONDONTWRITEBYTECODE: "1",
      },
    },
  );
  const code = await run.exited;
  console.log(run.stdout + run.stderr);
  const responses = readFileSync(join(root, "responses.jsonl"), "utf8").trim().split("\n").map(JSON.parse);
  const operations = Object.entries((await admin.ok("/openapi.json")).paths).flatMap(([path, methods]) =>
    Object.keys(methods).map((method) => `${method.toUpperCase()} ${path}`),
  );
  const lacking = (some) => operations.filter((each) => !some.some(({ operation }) => operation === each));
  console.dir(
    {
      operations: operations.length,
      cases: responses.length,
      statuses: countBy(responses, ({ status }) => status),
      serverErrors: countBy(
        responses.filter(({ status }) => status >= 500),
        ({ operation, status, reply }) => `${status} ${operation} ${/"(?:code|type)":"(\w+)"}/.exec(reply)?.[1]}`,
      ),
      neverSucceeded: lacking(responses.filter(({ status }) => status < 400)),
    },
    { maxArrayLength: null },
  );
  expect
    .soft(responses.filter(({ status, reply }) => status === 500 || reply?.includes('"code":"internal"')))
    .toEqual([]);
  // It leaves out the route of the document itself.
  expect.soft(lacking(responses)).toEqual(["GET /openapi.json"]);
  // An error with a stack, from the middle of a stream or from the background.
  expect.soft(server.stderr.split("\n").filter((line) => /^\{"level":50.*"err":/.test(line))).toEqual([]);
  expect(code).toBe(0);
});
