// A server on PostgreSQL whose every worker is the stand-in at the given origin.
import { pino } from "pino";
import { hubAccessFromEnv } from "../../src/common/hub/repository.js";
import { openPostgres } from "../../src/control/db/postgres.js";
import { LocalRuntime } from "../../src/control/runtimes/local/runtime.js";
import type { WorkerHandle } from "../../src/control/runtimes/runtime.js";
import { startServer } from "../../src/control/server.js";

const [databaseUrl = "", origin = "", dataFolder = "", port] = process.argv.slice(2);
const log = pino({ level: "error" }, process.stderr);

class StandInRuntime extends LocalRuntime {
  override acquire(): Promise<WorkerHandle> {
    return Promise.resolve({
      origin,
      token: "",
      release: () => undefined,
      causeOfDeath: () => Promise.resolve(undefined),
    });
  }
}

await startServer({
  ...{ dataFolder, log, evaluate: false, hub: hubAccessFromEnv({}) },
  address: { host: "127.0.0.1", port: Number(port), isPublic: false },
  database: await openPostgres(databaseUrl),
  runtime: new StandInRuntime({ log }),
});
