import { dirname } from "node:path";
import type { BackendStart, GrpcBackend, StatusEvent } from "../../../protocol/backends.js";
import type { Handlers } from "../../operations-server.js";
import { freePort, startProgram } from "../program.js";
import { Connection } from "./connection.js";
import { mediaHandlers } from "./media.js";
import { textHandlers } from "./text.js";

async function addressOf({ target, modelsFolder }: GrpcBackend): Promise<string> {
  if ("address" in target) return target.address;
  const address = `127.0.0.1:${await freePort()}`;
  const env = { HF_HOME: modelsFolder, TRANSFORMERS_CACHE: modelsFolder, HUGGINGFACE_HUB_CACHE: modelsFolder };
  await startProgram(target.program, ["--addr", address], { cwd: dirname(target.program), env });
  return address;
}

/** One of LocalAI's back ends, with one model loaded. */
export async function grpc({ backend, label, threads }: BackendStart<GrpcBackend>): Promise<Handlers> {
  const connection = new Connection(backend, await addressOf(backend));
  await connection.untilHealthy();
  await connection.demand("LoadModel", { Threads: threads, ...backend.options });
  return {
    ...textHandlers(connection, label, { Threads: threads, ModelIdentity: backend.options.Model }),
    ...mediaHandlers(connection, backend, threads),
    async *status(_, signal) {
      yield { type: "status", ...(await connection.call<Omit<StatusEvent, "type">>("Status", {}, signal)) };
    },
  };
}
