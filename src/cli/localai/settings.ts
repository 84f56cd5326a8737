import { resolve } from "node:path";
import JSON5 from "json5";
import type { z } from "zod";
import { invalid, rootCause } from "../../errors/errors.js";
import { boundedArray, validate } from "../../input/validation.js";
import type { LocalRuntimeOptions } from "../../server/runtime/local/runtime.js";
import type { ServerOptions } from "../../server/server.js";
import { grpcTargets } from "../../server/sources/localai/folder/grpc.js";
import { parseYaml, readText } from "../../server/sources/localai/folder/yaml.js";
import { DEFAULT_GALLERIES, gallerySchema } from "../../server/sources/localai/gallery/galleries.js";
import { applySchema } from "../../server/sources/localai/gallery/plan.js";
import { type LocalAiOptions, modelsPathOf, UNHONOURED } from "./options.js";

const MAX_ITEMS = 256;

function jsonList<T>(text: string, item: z.ZodType<T>, variable: string): T[] {
  let value: unknown;
  try {
    value = JSON5.parse(text);
  } catch (error) {
    throw invalid(`${variable} is not JSON (${rootCause(error)}). Write it like [{"name": "…", "url": "…"}].`);
  }
  return validate(boundedArray(item, 0, MAX_ITEMS), value, variable);
}

async function installsOf(options: LocalAiOptions): Promise<ServerOptions["installs"]> {
  const { models = [], preloadModels, preloadModelsConfig: path } = options;
  const inFile = path === undefined ? [] : (parseYaml(await readText(path, path), path)[0]?.value ?? []);
  return [
    ...models.map((id) => ({ id })),
    ...jsonList(preloadModels ?? "[]", applySchema, "PRELOAD_MODELS"),
    ...validate(boundedArray(applySchema, 0, MAX_ITEMS), inFile, path ?? ""),
  ];
}

export async function localAiSettings(
  options: LocalAiOptions & { data?: string },
): Promise<{ server: Partial<ServerOptions>; runtime: Partial<LocalRuntimeOptions> }> {
  const ignored = UNHONOURED.filter((option) => (options as Record<string, unknown>)[option.attributeName()]);
  if (ignored.length > 0) {
    console.error(`These settings have no effect: ${ignored.map(({ envVar }) => envVar).join(", ")}.`);
  }
  const configFile = options.modelsConfigFile ?? options.configFile;
  return {
    server: {
      modelsPath: modelsPathOf(options),
      configFile: configFile && resolve(configFile),
      contextTokens: options.contextSize,
      defaultModel: options.defaultModel,
      grpcTargets: grpcTargets(options.externalGrpcBackends ?? []),
      maxUploadBytes: options.uploadLimit && options.uploadLimit * 2 ** 20,
      galleries:
        options.galleries === undefined ? DEFAULT_GALLERIES : jsonList(options.galleries, gallerySchema, "GALLERIES"),
      installs: await installsOf(options),
      load: options.loadToMemory,
      apiKeys: options.apiKeys,
      corsOrigins: options.cors ? (options.corsAllowOrigins ?? ["*"]) : undefined,
      disablesConsole: options.disableWebui,
      disablesMetrics: options.disableMetricsEndpoint,
      disablesGalleries: options.disableGalleryEndpoint,
    },
    runtime: {
      maxWorkers: options.singleActiveBackend ? 1 : options.maxActiveBackends,
      idleMs: options.watchdogIdle ? (options.watchdogIdleTimeout ?? 15 * 60_000) : undefined,
      busyMs: options.watchdogBusy ? (options.watchdogBusyTimeout ?? 5 * 60_000) : undefined,
      watchIntervalMs: options.watchdogInterval,
    },
  };
}
