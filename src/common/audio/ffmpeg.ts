import { spawn } from "node:child_process";
import { once } from "node:events";
import { pipeline } from "node:stream/promises";
import { requirePart } from "../optional-parts.js";

const KEPT_OUTPUT_CHARS = 300;

/** Yields what it writes. It throws `input`'s error, or else one with ffmpeg's own words. */
export async function* ffmpeg(flags: string[], input?: AsyncIterable<Uint8Array>): AsyncGenerator<Buffer, void> {
  const child = spawn(requirePart("ffmpeg"), ["-v", "error", ...flags, "pipe:1"], { windowsHide: true });
  let output = "";
  child.stderr.setEncoding("utf8").on("data", (text: string) => (output = (output + text).slice(-KEPT_OUTPUT_CHARS)));
  const ended = Promise.all([once(child, "close"), input ? pipeline(input, child.stdin) : child.stdin.end()]);
  ended.catch(() => undefined);
  try {
    yield* child.stdout as AsyncIterable<Buffer>;
    await ended;
    if (child.exitCode !== 0) {
      throw new Error(
        output
          .trim()
          .split("\n")
          .at(-1)
          ?.replace(/^\S+: /, ""),
      );
    }
  } finally {
    child.kill("SIGKILL");
  }
}
