import { spawn } from "node:child_process";
import { once } from "node:events";
import { pipeline } from "node:stream/promises";
import { systemCode } from "../errors/errors.js";
import { requirePart } from "../host/optional-parts.js";

const KEPT_OUTPUT_CHARS = 300;
const BROKEN_PIPE = ["EPIPE", "EOF", "ERR_STREAM_PREMATURE_CLOSE", "ERR_STREAM_DESTROYED"];

/** Yields what it writes. It throws `input`'s error, or else one with ffmpeg's own words. */
export async function* ffmpeg(flags: string[], input?: AsyncIterable<Uint8Array>): AsyncGenerator<Buffer, void> {
  // Out of the process group, so that a Ctrl-C leaves it to finish. It ends when its pipes close.
  const options = { detached: process.platform !== "win32", windowsHide: true };
  const child = spawn(requirePart("ffmpeg"), ["-v", "error", ...flags, "pipe:1"], options);
  let output = "";
  child.stderr.setEncoding("utf8").on("data", (text: string) => (output = (output + text).slice(-KEPT_OUTPUT_CHARS)));
  const [closed, fed] = [once(child, "close"), input ? pipeline(input, child.stdin) : void child.stdin.end()];
  for (const promise of [closed, fed]) promise?.catch(() => undefined);
  try {
    yield* child.stdout as AsyncIterable<Buffer>;
    await closed;
    // When ffmpeg gives up early, the pipe to it breaks, and that says less than it did.
    await fed?.catch((error: unknown) => {
      if (child.exitCode === 0 || !BROKEN_PIPE.includes(systemCode(error) ?? "")) throw error;
    });
    const lines = output.trim().split("\n");
    const lastLine = lines.at(-1)?.replace(/^\S+: /, "");
    if (child.exitCode !== 0) throw new Error(lastLine || `ffmpeg ended with ${child.signalCode ?? child.exitCode}`);
  } finally {
    child.kill("SIGKILL");
  }
}
