import { pino } from "pino";
import { LocalRuntime } from "../../src/server/runtime/local/runtime.js";
import { startServer } from "../../src/server/server.js";
import { apiAt } from "./api.js";
import { atEnd, scratch, THREADS } from "./fixtures.js";
import { startHub } from "./hub.js";

export const silentLog = pino({ level: "silent" });

/** A whole server in this process, with real workers and jobs. Its hub is empty unless one is given. */
export async function startPaddock({ hub, data = scratch(), runtime, ...options } = {}) {
  const server = await startServer({
    address: { host: "127.0.0.1", port: 0, isPublic: false },
    dataFolder: data,
    hub: hub ?? (await startHub()).access,
    runtime: new LocalRuntime({ log: silentLog, threads: THREADS, ...runtime }),
    log: pino({ level: "error" }),
    firstRetryMs: 10,
    evaluate: false,
    ...options,
  });
  let closing;
  const close = () => (closing ??= server.close());
  atEnd(close);
  return { ...apiAt(server.url), data, close, preloaded: server.preloaded };
}
