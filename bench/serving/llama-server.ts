import { withPeerServer } from "../programs.js";

export interface LlamaServer {
  url: string;
  pid: number;
  post<T>(path: string, body: object): Promise<T>;
}

/** Runs `use` against a llama-server of its own. */
export function withLlamaServer<T>(
  program: string,
  flags: string[],
  use: (server: LlamaServer) => Promise<T>,
): Promise<T> {
  return withPeerServer(program, [...flags, "--log-verbosity", "1"], ({ url, pid }) => {
    async function post<Reply>(path: string, body: object): Promise<Reply> {
      const response = await fetch(url + path, { method: "POST", body: JSON.stringify(body) });
      if (!response.ok) throw new Error(`llama-server answered ${path} with ${await response.text()}`);
      return (await response.json()) as Reply;
    }
    return use({ url, pid, post });
  });
}
