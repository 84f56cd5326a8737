import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeSync } from "node:fs";
import { createServer } from "node:http";
import { basename } from "node:path";
import { PaddockError, rootCause } from "../../errors/errors.js";
import { listenOnLoopback } from "../operations-server.js";

export async function freePort(): Promise<number> {
  const probe = createServer();
  const port = await listenOnLoopback(probe);
  await once(probe.close(), "close");
  return port;
}

/** The runtime reports these words with the program's last output, and starts both again for the next request. */
export function endBridge(why: string): never {
  writeSync(2, `\n${why}\n`);
  process.exit(1);
}

/**
 * Someone else's server, which lives and dies with this process. They share a process group, which ends as one, so a
 * script's own children go too. Its output counts as this process's. Resolves with its pid.
 */
export async function startProgram(
  path: string,
  flags: string[],
  { cwd, env }: { cwd?: string; env?: NodeJS.ProcessEnv } = {},
): Promise<number> {
  const child = spawn(path, flags, {
    cwd,
    env: { ...env, ...process.env },
    stdio: ["ignore", 2, 2],
    windowsHide: true,
  });
  await once(child, "spawn").catch((error: unknown) => {
    throw new PaddockError(
      "invalid_config",
      `${basename(path)} cannot be run (${rootCause(error)}). Check that it exists and is executable.`,
    );
  });
  child.on("exit", (code, signal) =>
    endBridge(`${basename(path)} ${signal ? `was killed with ${signal}` : `exited with code ${code}`}`),
  );
  return child.pid as number;
}
