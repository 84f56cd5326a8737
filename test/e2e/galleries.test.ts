// Galleries on a loopback server, and LocalAI's variables on a real process.
import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync, rmSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { pathToFileURL } from "node:url";
import { pack } from "tar-stream";
import { beforeAll, describe, expect, test } from "vitest";
import { parse } from "yaml";
import { fixture, scratch, until } from "../support/fixtures.js";
import { startOnFolder } from "../support/folder.js";
import { serveOnLoopback } from "../support/hub.js";
import { convertFolder } from "../support/native.js";
import { launch, paddock, serve } from "../support/processes.js";

const files = new Map();
const requests = [];
let url, weights, server, stallsAt;

const sha256 = (bytes) => createHash("sha256").update(bytes).digest("hex");
const gallery = () => ({ name: "mine", url: `${url}/index.yaml` });
const visible = (folder) =>
  readdirSync(folder, { recursive: true })
    .filter((name) => !name.startsWith("._gallery") && name !== ".paddock-conversions")
    .sort();

async function finished(path, body = {}) {
  const { uuid, status } = await server.ok(path, body);
  expect(status).toBe(`${server.url}/models/jobs/${uuid}`);
  await until(async () => (await server.ok(`/models/jobs/${uuid}`)).processed);
  return (await server.ok("/models/jobs"))[uuid];
}

beforeAll(async () => {
  weights = readFileSync(await convertFolder(fixture("tiny-gpt2")));
  url = await serveOnLoopback((request, response) => {
    const start = Number(/\d+/.exec(request.headers.range ?? "0")[0]);
    requests.push([request.url, start]);
    const content = files.has(request.url) && Buffer.from(files.get(request.url)).subarray(start);
    if (!content) return response.writeHead(404).end();
    response.writeHead(start ? 206 : 200, { "content-length": content.length });
    if (stallsAt && request.url.endsWith(".gguf")) response.write(content.subarray(0, stallsAt));
    else response.end(content);
  });
  files.set("/a/b/resolve/main/tiny.gguf", weights);
  files.set(
    "/base.yaml",
    "name: base\nconfig_file: |\n  parameters: {temperature: 0.1, max_tokens: 2}\n  template: {chat: qa}\nprompt_templates:\n  - {name: qa, content: 'Q: {{.Input}}'}",
  );
  files.set(
    "/index.yaml",
    `- &tiny
  name: tiny
  url: ${url}/base.yaml
  tags: [llm]
  overrides: {parameters: {model: gpt2/tiny.gguf}}
  files: [{filename: gpt2/tiny.gguf, sha256: ${sha256(weights).toUpperCase()}, uri: "huggingface://a/b/tiny.gguf"}]
- !!merge <<: *tiny
  name: forged
  files: [{filename: forged.gguf, sha256: "${"0".repeat(64)}", uri: "https://huggingface.co/a/b/resolve/main/tiny.gguf"}]
- {<<: *tiny, name: escaping, files: [{filename: ../out.gguf, uri: "hf://a/b/tiny.gguf"}]}
- {<<: *tiny, name: prying, files: [{filename: copy.gguf, uri: "${pathToFileURL(fixture("story.txt"))}"}]}
- {<<: *tiny, name: gone, files: [{filename: gone.gguf, uri: "${url}/gone.gguf"}]}`,
  );
  server = await startOnFolder({}, { hub: { endpoint: url, timeoutMs: 10_000 } });
});

test("a gallery is added, listed and installed from, and its model answers", async () => {
  expect(await server.ok("/models/galleries", gallery())).toEqual([gallery()]);
  expect(await finished("/models/apply", { id: "mine@tiny", overrides: { parameters: { top_k: 3 } } })).toMatchObject({
    message: "completed",
    error: null,
    progress: 100,
  });
  expect(parse(readFileSync(join(server.folder, "tiny.yaml"), "utf8"))).toEqual({
    name: "tiny",
    parameters: { model: "gpt2/tiny.gguf", temperature: 0.1, max_tokens: 2, top_k: 3 },
    template: { chat: "qa" },
  });
  expect(
    (
      await server.ok("/chat/completions", {
        model: "tiny",
        messages: [{ role: "user", content: "Hi" }],
        return_prompt: true,
      })
    ).prompt,
  ).toBe("Q: Hi");
  expect((await server.ok("/models/available")).slice(0, 2)).toMatchObject([
    { name: "tiny", installed: true, gallery: gallery(), tags: ["llm"] },
    { name: "forged", installed: false },
  ]);
});

test.each([
  ["forged", /^error: forged.gguf .* has the SHA-256 [0-9a-f]{64}, and 0{64} was expected/],
  ["escaping", /"..\/out.gguf" leads outside the models folder/],
  ["prying", /story.txt, which is on this machine/],
  ["gone", /gone.gguf answered HTTP 404/],
  ["tin", /No gallery has a model named tin. Similar ones: tiny/],
  ["a/missing", /a\/missing was not found/],
  ["oci://a/b", /OCI images are not supported/],
])("%s is refused, and leaves nothing behind", async (id, message) => {
  const before = visible(server.folder);
  expect((await finished("/models/apply", { id })).message).toMatch(message);
  expect(visible(server.folder)).toEqual(before);
});

describe("no install reaches outside the models folder", () => {
  const outside = scratch();
  const fileAt = (filename, path = "/base.yaml") => ({
    name: "x",
    overrides: {},
    files: [{ filename, uri: url + path }],
  });
  const templateAt = (name) => {
    files.set("/templates.yaml", JSON.stringify({ name: "x", prompt_templates: [{ name, content: "a" }] }));
    return { url: `${url}/templates.yaml` };
  };
  beforeAll(async () => {
    writeFileSync(join(outside, "mine"), "Mine");
    symlinkSync(outside, join(server.folder, "linked"));
    const tar = pack();
    for (const name of ["fine", "linked/mine"]) tar.entry({ name }, "Theirs");
    tar.finalize();
    files.set("/a.tar", await buffer(tar));
    return () => rmSync(join(server.folder, "linked"));
  });

  test.each([
    ["an absolute path", () => fileAt(join(outside, "new")), /leads outside/],
    ["backslashes", () => fileAt("a\\..\\..\\new"), /leads outside/],
    ["a file behind a link", () => fileAt("linked/deeper/new"), /"linked.deeper.new" is behind a link/],
    [
      "an archive's file behind a link",
      () => fileAt("a.tar", "/a.tar"),
      /not unpacked: "linked.mine" is behind a link/,
    ],
    ["a template above it", () => templateAt("../new"), /leads outside/],
    ["a template behind a link", () => templateAt("linked/new"), /is behind a link/],
    ["a name that climbs", () => ({ ...fileAt("new"), name: "a/../../new" }), /cannot name a model/],
    ["a config as a plain file", () => fileAt("a/../proxy.YAML"), /"proxy.YAML" would be read as a config/],
    ["a record of what to delete", () => fileAt("._gallery_y.yaml"), /would be read as a config/],
  ])("by %s", async (_, request, message) => {
    expect((await finished("/models/apply", request())).message).toMatch(message);
    expect([readdirSync(outside), readFileSync(join(outside, "mine"), "utf8")]).toEqual([["mine"], "Mine"]);
    expect(existsSync(join(server.folder, "fine"))).toBe(false);
  });

  test.each(["linked/mine", join(outside, "mine")])("nor does a removal whose record lists %#", async (filename) => {
    server.write("listed.yaml", "name: listed");
    server.write("._gallery_listed.yaml", JSON.stringify({ files: [{ filename }] }));
    expect((await finished("/models/delete/listed")).message).toBe("completed");
    expect(readdirSync(outside)).toEqual(["mine"]);
  });
});

test("a second model shares the first one's files, which go with the last of them; the user's own stay", async () => {
  const run = (...args) => paddock(["models", ...args], { env: { PADDOCK_URL: server.url } });
  requests.length = 0;
  expect((await run("install", "tiny", "--name", "twin")).stdout).toBe("Installed twin\n");
  expect(requests.map(([path]) => path)).toEqual(["/index.yaml", "/base.yaml"]);
  expect((await finished("/models/delete/tiny")).deletion).toBe(true);
  expect((await run("list")).stdout).toMatch(/twin +usable +twin.yaml/);
  expect((await run("remove", "twin")).stdout).toBe("Removed twin\n");
  expect((await server.call("/models/delete/llama.gguf", {})).body.error.message).toMatch(
    /not installed from a gallery/,
  );
  expect(visible(server.folder)).toEqual([".keep", "llama.gguf"]);
});

test("a model comes from an Ollama registry, and an earlier config of its name is set aside", async () => {
  const digest = `sha256:${sha256(weights)}`;
  files.set(
    "/v2/me/tiny/manifests/1b",
    JSON.stringify({ layers: [{ mediaType: "application/vnd.ollama.image.model", digest }] }),
  );
  files.set(`/v2/me/tiny/blobs/${digest}`, weights);
  server.write("small.yaml", "# Mine");
  const uri = `${url.replace("http", "ollama")}/me/tiny:1b`;
  expect((await finished("/models/import-uri", { uri, preferences: { name: "small" } })).message).toBe("completed");
  expect((await server.ok("/completions", { model: "small", prompt: "a", max_tokens: 1 })).choices).toHaveLength(1);
  expect(
    readFileSync(
      join(
        server.folder,
        visible(server.folder).find((name) => name.endsWith(".replaced")),
      ),
      "utf8",
    ),
  ).toBe("# Mine");
});

test("PRELOAD_MODELS goes on after a kill from where it was, and later starts need no gallery", async () => {
  const cwd = scratch();
  const lines = [
    "\uFEFF# LocalAI",
    "export MODELS_PATH=weights",
    `GALLERIES=${JSON.stringify([gallery()])}`,
    `LOCALAI_PRELOAD_MODELS='[{"id": "mine@tiny"}]'`,
  ];
  writeFileSync(
    join(cwd, ".env"),
    [...lines, 'API_KEY="sk-a, sk-b" # two', "CORS=true", "F16=true", "THREADS=0", `HF_ENDPOINT=${url}`].join("\r\n"),
  );
  const start = () => serve(["--data", "data"], { cwd, env: { HF_ENDPOINT: undefined } });
  const folder = join(cwd, "weights", "gpt2");
  [stallsAt, requests.length] = [50_000, 0];
  const first = await start();
  const sizes = (root) =>
    readdirSync(root, { recursive: true }).map((name) => statSync(join(root, name), { throwIfNoEntry: false })?.size);
  await until(() => sizes(cwd).includes(stallsAt));
  expect([(await first.call("/readyz")).status, (await first.call("/healthz")).status]).toEqual([503, 200]);
  expect(first.stderr).toMatch(/Read MODELS_PATH.* from .*\.env\n.*no effect: F16/);
  first.child.kill("SIGKILL");
  await first.exited;

  stallsAt = undefined;
  const second = await start();
  await until(async () => (await second.call("/readyz")).status === 200);
  expect(requests.filter(([path]) => path.endsWith(".gguf")).map(([, offset]) => offset)).toEqual([0, 50_000]);
  expect(readdirSync(folder)).toEqual(["tiny.gguf"]);
  expect((await second.call("/v1/models")).body.message).toMatch(/needs a key/);
  const listed = await second.call("/v1/models", undefined, {
    headers: { "xi-api-key": "sk-b", origin: "https://page.example" },
  });
  expect([listed.body.data[0].id, listed.headers.get("access-control-allow-origin")]).toEqual([
    "tiny",
    "https://page.example",
  ]);
  second.child.kill();
  await second.exited;

  requests.length = 0;
  const third = await start();
  await until(async () => (await third.call("/readyz")).status === 200);
  expect(requests).toEqual([]);
});

test("a preload that fails ends the server, with its cause", async () => {
  const env = { GALLERIES: JSON.stringify([gallery()]), MODELS: "forged", HF_ENDPOINT: url, ADDRESS: "127.0.0.1:0" };
  const run = launch(["serve", "--data", scratch()], { env });
  expect([await run.exited, run.stderr]).toEqual([
    1,
    expect.stringMatching(/paddock: A model to preload was not installed. forged.gguf/),
  ]);
});

test("with CORS and no keys, another page may chat and not install, and its cookie is no key", async () => {
  const open = await startOnFolder({}, { corsOrigins: ["https://page.example"] });
  const statusOf = async (on, path, headers) => (await on.call(path, undefined, { headers })).status;
  const [page, other] = [{ origin: "https://page.example" }, { origin: "https://other.example" }];
  expect([
    await statusOf(open, "/models", page),
    await statusOf(open, "/models/jobs", page),
    await statusOf(open, "/models", other),
  ]).toEqual([200, 403, 403]);
  const locked = await startOnFolder({}, { apiKeys: ["k"] });
  expect([
    await statusOf(locked, "/system", { cookie: "token=k" }),
    await statusOf(locked, "/system", { cookie: "token=k", ...other }),
  ]).toEqual([200, 401]);
});
