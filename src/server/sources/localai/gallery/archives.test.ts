import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { pack } from "tar-stream";
import { expect, test } from "vitest";
import yazl from "yazl";
import { scratch } from "../../../../../test/support/fixtures.js";
import { requireTarget } from "../folder/paths.js";
import { unpack } from "./archives.js";
import { urlOf } from "./uri.js";

function tarOf(...headers) {
  const tar = pack();
  for (const header of headers) tar.entry(header, header.type ? undefined : "text");
  tar.finalize();
  return buffer(tar);
}

async function zipOf(name, options) {
  const zip = new yazl.ZipFile();
  zip.addBuffer(Buffer.from("text"), name.replace("..", "xx"), options);
  zip.end();
  // The writer refuses to make such a name.
  return Buffer.from((await buffer(zip.outputStream)).toString("latin1").replaceAll("xx/", "../"), "latin1");
}

async function unpacked(name, bytes) {
  const folder = scratch();
  writeFileSync(join(folder, name), await bytes);
  const outcome = await unpack(join(folder, name), new AbortController().signal, (path) =>
    requireTarget(folder, path),
  ).catch((error) => error.message);
  return { outcome, folder, left: readdirSync(folder, { recursive: true }).filter((each) => each !== name) };
}

test.each([
  ["a.tar.gz", async () => gzipSync(await tarOf({ name: "./", type: "directory" }, { name: "./b/c" })), "b/c"],
  ["a.tar", () => tarOf({ name: "b/c" }), "b/c"],
  ["a.ZIP", () => zipOf("b/c"), "b/c"],
  ["a.gguf.gz", () => gzipSync("text"), "a.gguf"],
  ["a.bz2", () => Buffer.from("QlpoOTFBWSZTWcso0y0AAACBgAIABEAgACGYGYMsLuSKcKEhllGmWg==", "base64"), "a"],
])("%s is unpacked beside itself", async (name, make, inner) => {
  const { outcome, folder } = await unpacked(name, make());
  expect([outcome, readFileSync(join(folder, inner), "utf8")]).toEqual([[join(folder, inner)], "text"]);
});

test.each([
  ["up.tar", () => tarOf({ name: "fine" }, { name: "../../out" }), /leads outside/],
  ["absolute.tar", () => tarOf({ name: join(scratch(), "out") }), /leads outside/],
  ["backslashes.tar", () => tarOf({ name: "b\\..\\..\\out" }), /leads outside/],
  ["hard-link.tar", () => tarOf({ name: "b", type: "link", linkname: "../out" }), /b is a link/],
  ["config.tar", () => tarOf({ name: "fine" }, { name: "./b.yml" }), /"b.yml" would be read as a config/],
  ["link.tar", () => tarOf({ name: "b", type: "symlink", linkname: ".." }, { name: "b/out" }), /b is a link/],
  ["up.zip", () => zipOf("../out"), /invalid relative path/],
  ["link.zip", () => zipOf("b", { mode: 0o120777 }), /b is a link/],
  ["bomb.gz", () => gzipSync(Buffer.alloc(70 << 20)), /more than 100 times its own size/],
  ["cut.tgz", async () => gzipSync(await tarOf({ name: "b" })).subarray(0, 40), /unexpected end/i],
  ["junk.bz2", () => "not bzip2 at all", /junk.bz2 was not unpacked/],
])("%s is refused whole", async (name, make, message) => {
  expect(await unpacked(name, make())).toMatchObject({ outcome: expect.stringMatching(message), left: [] });
});

test.each([
  ["github:a/b/c/d.yaml", "https://raw.githubusercontent.com/a/b/main/c/d.yaml"],
  ["github://a/b/d.yaml@v1", "https://raw.githubusercontent.com/a/b/v1/d.yaml"],
  ["hf.co/a/b/c/d.gguf@dev", "http://mirror.invalid/a/b/resolve/dev/c/d.gguf"],
  ["https://huggingface.co.example/a", "https://huggingface.co.example/a"],
])("%s stands for %s", (uri, url) => expect(urlOf(uri, { endpoint: "http://mirror.invalid" }).href).toBe(url));
