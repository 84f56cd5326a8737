import { writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { buffer } from "node:stream/consumers";
import { afterEach, expect, test, vi } from "vitest";
import { scratch } from "../../test/support/fixtures.js";
import { ffmpeg } from "./ffmpeg.js";

afterEach(() => vi.unstubAllEnvs());

function standIn(script) {
  const folder = scratch();
  writeFileSync(join(folder, "ffmpeg"), `#!/bin/sh\n${script}`, { mode: 0o755 });
  vi.stubEnv("PATH", folder + delimiter + process.env.PATH);
}

test("an ffmpeg that gives up before it has read its input is quoted", async () => {
  standIn("echo \"Unknown encoder 'libopus'\" >&2; exit 1");
  async function* endless() {
    for (;;) yield Buffer.alloc(1 << 16);
  }
  await expect(buffer(ffmpeg([], endless()))).rejects.toThrow("Unknown encoder 'libopus'");
});

test("the input's own error comes before ffmpeg's", async () => {
  standIn("cat; echo 'It ends too soon' >&2; exit 1");
  async function* failing() {
    yield Buffer.alloc(1);
    throw new Error("The voice failed");
  }
  await expect(buffer(ffmpeg([], failing()))).rejects.toThrow("The voice failed");
});
