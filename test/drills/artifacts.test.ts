import { readFileSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { startPaddock } from "../support/server.js";
import { filesIn, HELLO, LLAMA } from "./support.js";

let server, first, path, sound;

const chat = () => server.call("/v1/chat/completions", { model: first, messages: HELLO, max_tokens: 4 });
const unload = () => server.ok("/backend/shutdown", { model: first });
const flipping = (offset) => () => {
  const bytes = Buffer.from(sound);
  bytes[offset < 0 ? bytes.length + offset : offset] ^= 1;
  writeFileSync(path, bytes);
};

beforeAll(async () => {
  server = await startPaddock();
  first = (await server.deploy({ model_repo: LLAMA })).submission_id;
  path = join(server.data, "artifacts", filesIn(join(server.data, "artifacts"))[0]);
  sound = readFileSync(path);
});

test.each([
  ["one wrong bit in a weight", flipping(-1000), /is damaged/],
  ["one wrong bit in the header", flipping(2), /is damaged/],
  ["half a file", () => truncateSync(path, sound.length >> 1), /is damaged/],
  ["no file", () => rmSync(path), /is missing/],
])("%s is named and never served, until a copy is put back", async (_, damage, cause) => {
  await unload();
  damage();
  expect((await chat()).body.error).toMatchObject({ code: "corrupt_model", message: expect.stringMatching(cause) });
  writeFileSync(path, sound);
  expect((await chat()).status).toBe(200);
});

test("submitting it again mends the first submission too", async () => {
  await unload();
  flipping(-1000)();
  expect((await chat()).body.error.message).toMatch(/Submit the model again/);
  await server.deploy({ model_repo: LLAMA });
  expect(readFileSync(path).equals(sound)).toBe(true);
  expect((await chat()).status).toBe(200);
});
