import { once } from "node:events";
import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { Option } from "commander";
import type { Backend } from "../../protocol/devices.js";
import { chooseDevice } from "../../server/runtime/local/device.js";
import { Tunings } from "../../server/runtime/local/tunings.js";
import type { Runtime } from "../../server/runtime/runtime.js";
import type { RunningServer, ServerOptions } from "../../server/server.js";
import { Client, api } from "../client.js";
import { follow, requireDeployed, sampleRequest } from "../follow.js";
import { LOCALAI_OPTIONS, type LocalAiOptions, modelsPathOf, swallowed } from "../localai/options.js";
import { clusterOption, command, dataOption, deviceOption, parseCount, sourceName, threadsOption } from "../options.js";
import { printable } from "../terminal.js";

const UNWRITTEN_LOG_BYTES = 1 << 20;

interface ServeOptions extends LocalAiOptions {
  address: string;
  data: string;
  cluster?: string;
  device: Backend | "auto";
  threads?: number;
  flashAttention: "auto" | "on" | "off";
  cacheMemory?: number;
  maxMemory?: number;
  logLevel: string;
  publicUrl?: string;
  prepareAhead: boolean;
  evaluate: boolean;
  shiftCache?: boolean;
}

async function joinCluster(settingsPath: string, dataFolder: string, local: Runtime): Promise<Partial<ServerOptions>> {
  const { openCluster, openClusterStorage } = await import("../../server/profiles/cluster.js");
  const storage = await openClusterStorage(settingsPath, process.env);
  return openCluster(storage, dataFolder, local).catch(async (error: unknown) => {
    await storage.database.close();
    throw error;
  });
}

async function start(models: string[], options: ServeOptions): Promise<RunningServer> {
  // Imported here, so that the other commands start without them.
  const [
    { pino, destination },
    { hubAccessFromEnv },
    { parseAddress },
    { parsePublicUrl },
    { LocalRuntime },
    { startServer },
  ] = await Promise.all([
    import("pino"),
    import("../../hub/repository.js"),
    import("../../server/http/listen.js"),
    import("../../server/http/public-url.js"),
    import("../../server/runtime/local/runtime.js"),
    import("../../server/server.js"),
  ]);
  const { localAiSettings } = await import("../localai/settings.js");
  // A log on a full disk loses lines, and must not take the server with it.
  const stderr = destination({ dest: 2, maxLength: UNWRITTEN_LOG_BYTES }).on("error", () => undefined);
  const log = pino({ level: options.debug ? "debug" : options.logLevel, base: undefined }, stderr);
  const allowInsecure = /^(1|true|yes|on)$/i.test(process.env.LOCALAI_ALLOW_INSECURE_PUBLIC_BIND ?? "");
  const device = await chooseDevice(options.device);
  for (const problem of device.problems) console.error(printable(problem));
  if (device.problems.length > 0 || device.backend !== "cpu") console.error(printable(`Computing on ${device.name}`));
  const localAi = await localAiSettings(options);
  const runtime = new LocalRuntime({
    ...localAi.runtime,
    log,
    device,
    shiftCache: options.shiftCache,
    tunings: new Tunings(resolve(options.data)),
    threads: options.threads,
    flashAttention: options.flashAttention === "auto" ? undefined : options.flashAttention === "on",
    cacheBytes: options.cacheMemory && options.cacheMemory * 1e6,
    maxMemoryBytes: options.maxMemory && options.maxMemory * 1e6,
  });
  return startServer({
    ...localAi.server,
    address: parseAddress(options.address),
    allowInsecure,
    prepareAhead: options.prepareAhead,
    evaluate: options.evaluate,
    judgeKey: process.env.PADDOCK_JUDGE_KEY?.trim() || undefined,
    publicUrl: options.publicUrl ? parsePublicUrl(options.publicUrl) : undefined,
    dataFolder: resolve(options.data),
    hub: hubAccessFromEnv(process.env),
    runtime,
    ...(options.cluster && (await joinCluster(options.cluster, resolve(options.data), runtime))),
    log,
    preload: models.map((model) => sourceName(model)),
  });
}

/** Rejects if one of the models that the server was started for fails. */
async function showPreloads({ url, preloaded, ownKey }: RunningServer): Promise<void> {
  if (preloaded.length === 0) return;
  const client = new Client(url, ownKey);
  const needsKey = (await client.json(api.v1.keys.$get)).data.length > 0;
  for (const id of preloaded) {
    const before = await client.info(id);
    const info = before.status === "deployed" ? before : await follow(client, id);
    if (info.status === "failed") requireDeployed(info);
    if (info.status === "deployed") console.log(printable(`\n${sampleRequest(url, info, needsKey)}`));
  }
}

async function serve(models: string[], options: ServeOptions): Promise<void> {
  const server = await start([...swallowed, ...models], options);
  console.log(`paddock is listening on ${server.url}, with its data in ${resolve(options.data)}`);
  console.log("Open that address in a browser for the console.");
  const folder = modelsPathOf(options);
  if (folder) console.log(`The models folder is ${folder}${existsSync(folder) ? "" : ", which does not exist yet"}`);
  else if (models.length === 0) console.log(`Add a model with: paddock submit owner/name --url ${server.url}`);
  const stopped = Promise.race([once(process, "SIGINT"), once(process, "SIGTERM")]);
  try {
    await Promise.race([stopped, Promise.all([showPreloads(server), server.prepared]).then(() => stopped)]);
  } finally {
    await server.close();
  }
}

export const serveCommand = command(
  "serve",
  "run the server, and submit each model that it does not serve yet",
  "paddock serve HuggingFaceTB/SmolLM2-135M-Instruct --address 127.0.0.1:8080",
)
  .argument("[model...]", "a Hugging Face repository or a folder")
  .addOption(new Option("--address <host:port>", "where to listen").env("ADDRESS").default("127.0.0.1:8080"))
  .addOption(dataOption())
  .addOption(clusterOption())
  .addOption(
    new Option("--public-url <url>", "where other people reach it, for invite links").env("PADDOCK_PUBLIC_URL"),
  )
  .addOption(deviceOption())
  .addOption(threadsOption("measured for each model"))
  .addOption(
    new Option("--flash-attention <mode>", "auto measures; on suits many long streams at once")
      .env("PADDOCK_FLASH_ATTENTION")
      .choices(["auto", "on", "off"])
      .default("auto"),
  )
  .addOption(
    new Option(
      "--cache-memory <MB>",
      "memory for each model's idle conversations (default: by the model and the machine)",
    )
      .env("PADDOCK_CACHE_MEMORY")
      .argParser(parseCount),
  )
  .addOption(
    new Option("--max-memory <MB>", "memory for loaded models (default: the machine's)")
      .env("PADDOCK_MAX_MEMORY")
      .argParser(parseCount),
  )
  .option(
    "--shift-cache",
    "at a truncation step, move cached state rather than compute it again; faster, but not exact",
  )
  .addOption(new Option("--no-prepare-ahead", "leave idle time idle, rather than prepare each chat's next turn"))
  .option("--no-evaluate", "evaluate a model only when asked to")
  .addOption(
    new Option("--log-level <level>", "the server's own log, as JSON on stderr")
      .env("PADDOCK_LOG_LEVEL")
      .choices(["error", "warn", "info", "debug"])
      .default("warn"),
  )
  .action(serve);
for (const option of LOCALAI_OPTIONS) serveCommand.addOption(option);
