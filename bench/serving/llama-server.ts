import { spawn } from "node:child_process";
import { once } from "node:events";
import { setTimeout as delay } from "node:timers/promises";
import { PaddockError, rootCause } from "../../src/common/errors.js";
import { freePort } from "../../src/compute/bridge/program.js";

export interface LlamaServer {
  url: string;
  pid: number;
  post<T>(path: string, body: object): Promise<T>;
}

/** Runs `use` against a llama-server of its own. */
export async function withLlamaServer<T>(
  program: string,
  flags: string[],
  use: (server: LlamaServer) => Promise<T>,
): Promise<T> {
  const port = await freePort();
  const url = `http://127.0.0.1:${port}`;
  const child = spawn(program, [...flags, "--host", "127.0.0.1", "--port", String(port), "--log-verbosity", "1"], {
    stdio: ["ignore", "ignore", "inherit"],
  });
  await once(child, "spawn").catch((error: unknown) => {
    throw new PaddockError(
      "invalid_request",
      `${program} cannot be run (${rootCause(error)}). Give --llama-server the path of the program.`,
    );
  });
  const closed = once(child, "close");
  async function post<Reply>(path: string, body: object): Promise<Reply> {
    const response = await fetch(url + path, { method: "POST", body: JSON.stringify(body) });
    if (!response.ok) throw new Error(`llama-server answered ${path} with ${await response.text()}`);
    return (await response.json()) as Reply;
  }
  try {
    while (!(await fetch(`${url}/health`).catch(() => undefined))?.ok) {
      if (child.exitCode !== null || child.signalCode !== null) {
        throw new PaddockError(
          "invalid_request",
          `${program} ended before it listened. Build it from llama.cpp v0.4.0.`,
        );
      }
      await delay(100);
    }
    return await use({ url, pid: child.pid as number, post });
  } finally {
    child.kill("SIGKILL");
    await closed;
  }
}
