// Installs that meet each other's files, and work that waits on a server which never answers. Those servers are stand-ins.
import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { pack } from "tar-stream";
import { beforeAll, describe, expect, test, vi } from "vitest";
import * as durable from "../../src/host/durable.js";
import { startEcho } from "../support/echo.js";
import { fixture, until } from "../support/fixtures.js";
import { startOnFolder } from "../support/folder.js";
import { serveOnLoopback } from "../support/hub.js";
import { convertFolder } from "../support/native.js";
import { paddock } from "../support/processes.js";
import { startPaddock } from "../support/server.js";

const files = new Map();
const stalled = [];
let url, server, gpt2, llama;

const sha256 = (bytes) => createHash("sha256").update(bytes).digest("hex");
const sumOf = (name) => sha256(readFileSync(join(server.folder, name)));
const orderOf = (name, path, filename, more) => ({
  name,
  config_file: { parameters: { model: filename } },
  files: [{ filename, uri: url + path, ...more }],
});
async function ended({ uuid }, on = server) {
  await until(async () => (await on.ok(`/models/jobs/${uuid}`)).processed);
  return (await on.ok(`/models/jobs/${uuid}`)).message;
}
const install = async (order) => ended(await server.ok("/models/apply", order));
const remove = async (name) => ended(await server.ok(`/models/delete/${name}`, {}));
const complete = (model) => server.call("/v1/completions", { model, prompt: "Once", max_tokens: 4, temperature: 0 });

beforeAll(async () => {
  [gpt2, llama] = await Promise.all(
    ["tiny-gpt2", "tiny-llama"].map(async (name) => readFileSync(await convertFolder(fixture(name)))),
  );
  url = await serveOnLoopback((request, response) => {
    if (files.has(request.url)) return response.end(files.get(request.url));
    response.writeHead(200, { "content-length": 1e6 }).write("GGUF");
    stalled.push(response);
  });
  files.set("/gpt2/model.gguf", gpt2).set("/llama/model.gguf", llama);
  server = await startOnFolder({}, { hub: { endpoint: url, timeoutMs: 600_000 } });
});

describe("a file's name that is taken", () => {
  test.each([
    ["with checksums", (bytes) => ({ sha256: sha256(bytes) })],
    ["without", () => ({})],
  ])("by another model's weights, %s, sends the newcomer to a folder of its own", async (_, sum) => {
    expect(await install(orderOf("first", "/gpt2/model.gguf", "model.gguf", sum(gpt2)))).toBe("completed");
    expect(await install(orderOf("second", "/llama/model.gguf", "model.gguf", sum(llama)))).toBe("completed");
    expect(sumOf("model.gguf")).toBe(sha256(gpt2));
    const textOf = async (model) => (await complete(model)).body.choices[0].text;
    expect(await textOf("second")).toBe(await textOf("llama.gguf"));
    expect(await textOf("first")).not.toBe(await textOf("second"));
    await remove("second");
    expect([sumOf("model.gguf"), existsSync(join(server.folder, "second.files"))]).toEqual([sha256(gpt2), false]);
    await remove("first");
    expect(readdirSync(server.folder).sort()).toEqual([".keep", "llama.gguf"]);
  });

  test("by the user's own file leaves that alone, whether or not it is the same, and so does a removal", async () => {
    for (const [name, path] of Object.entries({ same: "/llama/model.gguf", other: "/gpt2/model.gguf" })) {
      expect([await install(orderOf(name, path, "llama.gguf")), await remove(name)]).toEqual([
        "completed",
        "completed",
      ]);
      expect(sumOf("llama.gguf")).toBe(sha256(llama));
    }
    const refusal = await install({ ...orderOf("bare", "/gpt2/model.gguf", "llama.gguf"), config_file: {} });
    expect(refusal).toMatch(/already has other content in llama.gguf/);
    await install(orderOf("changed", "/gpt2/model.gguf", "changed.gguf"));
    server.write("changed.gguf", llama);
    await remove("changed");
    expect(sumOf("changed.gguf")).toBe(sha256(llama));
  });

  test("by a template, or by a file in an archive, changes no other model's prompt or weights", async () => {
    for (const [name, weights] of Object.entries({ ada: gpt2, bob: llama })) {
      const tar = pack();
      tar.entry({ name: "inner.gguf" }, weights);
      tar.finalize();
      files.set(`/${name}.tar`, await buffer(tar));
      const config_file = "parameters: {model: inner.gguf}\ntemplate: {completion: line}";
      const base = { name, config_file, prompt_templates: [{ name: "line", content: `${name}: {{.Input}}` }] };
      files.set(
        `/${name}.yaml`,
        JSON.stringify({ ...base, files: [{ filename: `${name}.tar`, uri: `${url}/${name}.tar` }] }),
      );
      expect(await install({ url: `${url}/${name}.yaml` })).toBe("completed");
    }
    for (const model of ["ada", "bob"]) {
      const { prompt } = await server.ok("/v1/completions", {
        model,
        prompt: "Hi",
        max_tokens: 1,
        return_prompt: true,
      });
      expect(prompt).toContain(`${model}: Hi`);
    }
    expect([sumOf("inner.gguf"), sumOf("bob.files/inner.gguf")]).toEqual([gpt2, llama].map(sha256));
  });

  test("by another server, after it was seen to be free, is not overwritten", async () => {
    // This write stands in for the other server. It comes between the choice of a place and the move.
    const { makeFolder } = durable;
    const spy = vi.spyOn(durable, "makeFolder").mockImplementation((folder, mode) => {
      if (folder === join(server.folder, "raced")) server.write("raced/model.gguf", llama);
      return makeFolder(folder, mode);
    });
    const outcome = await install(orderOf("late", "/gpt2/model.gguf", "raced/model.gguf"));
    spy.mockRestore();
    expect([outcome, sumOf("raced/model.gguf")]).toEqual(["completed", sha256(llama)]);
    expect(sumOf("late.files/raced/model.gguf")).toBe(sha256(gpt2));
    await remove("late");
    expect(sumOf("raced/model.gguf")).toBe(sha256(llama));
  });

  test("by what another config had downloaded is refused, and so is another model's config", async () => {
    for (const name of ["gpt2", "llama"]) {
      server.write(`by-${name}.yaml`, `name: at-${name}\nparameters: {model: "${url}/${name}/model.gguf"}`);
    }
    await until(async () => (await complete("at-gpt2")).status === 200);
    expect((await complete("at-llama")).body.error?.message).toMatch(/another model has other content under that name/);
    expect(await install(orderOf("by-gpt2", "/gpt2/model.gguf", "new.gguf"))).toMatch(
      /by-gpt2.yaml is the config of at-gpt2/,
    );
  });
});

describe("a stalled download", () => {
  const run = (...args) => paddock(["models", ...args], { env: { PADDOCK_URL: server.url } });
  const leftovers = () => readdirSync(server.folder, { recursive: true }).filter((name) => name.includes("stuck"));

  test("blocks neither removals nor installs, and is cancelled without a trace", async () => {
    await install(orderOf("old", "/gpt2/model.gguf", "old.gguf"));
    const jobs = [];
    for (const index of [0, 1, 2, 3]) {
      jobs.push(await server.ok("/models/apply", orderOf(`stuck${index}`, "/never", `stuck${index}.gguf`)));
    }
    await until(() => stalled.length > 0);
    expect(await remove("old")).toBe("completed");
    expect(await install(orderOf("new", "/gpt2/model.gguf", "new.gguf"))).toBe("completed");

    expect((await run("cancel", "stuck0")).stdout).toBe("Cancelled the install of stuck0\n");
    expect((await run("cancel", "stuck0")).stderr).toMatch(/not being installed. Name one of stuck1/);
    expect((await run("remove", "stuck1")).stdout).toBe("Removed stuck1\n");
    for (const { uuid } of jobs.slice(2)) await server.ok(`/models/jobs/${uuid}/cancel`, {});
    for (const job of jobs) expect(await ended(job)).toBe("error: The install was cancelled.");
    await until(() => stalled.every(({ closed }) => closed));
    expect(leftovers()).toEqual([]);
  });

  test("of a config's own file ends with its install", async () => {
    stalled.length = 0;
    const { uuid } = await server.ok("/models/apply", {
      name: "lazy",
      config_file: { parameters: { model: `${url}/lazy.gguf` } },
    });
    await until(() => stalled.length > 0);
    await server.ok(`/models/jobs/${uuid}/cancel`, {});
    await until(() => stalled[0].closed);
    expect(existsSync(join(server.folder, "lazy.yaml"))).toBe(false);
  });

  test("times out", async () => {
    const impatient = await startOnFolder({}, { hub: { endpoint: url, timeoutMs: 50 } });
    const job = await impatient.ok("/models/apply", orderOf("stuck", "/never", "stuck.gguf"));
    expect(await ended(job, impatient)).toMatch(/no data for 0.05 s/);
  });
});

test("a hung judge blocks only its own evaluation, and hung back ends no other check or evaluation", async () => {
  const [echo, server] = [await startEcho(), await startPaddock()];
  await Promise.all(["one", "two"].map((name) => server.deploy(echo.model(name))));
  echo.holds = ({ model }) => model === "judge" || model.includes("hung");
  await server.ok("/v1/evaluation/settings", { judge: "judge", judge_url: echo.url }, "PATCH");
  await server.ok("/models/owner-one_v1/evaluate?kind=judge");
  await until(() => echo.held.length === 1);
  for (let index = 0; index < 8; index++) await server.start(echo.model(`hung${index}`));
  await until(() => echo.held.filter(({ body }) => body.model !== "judge").length === 8);
  const id = await server.start(echo.model("three"));
  await server.ok("/models/owner-two_v1/evaluate?kind=character");
  const stateOf = async (model) => (await server.ok(`/v1/submissions/${model}/evaluations`)).data[0].state;
  await until(async () => (await stateOf("owner-two_v1")) === "done" && (await server.info(id)).status === "deployed");
  expect(await stateOf("owner-one_v1")).toBe("running");
});
