import { PaddockError } from "../../../../../errors/errors.js";
import type { GrpcBackend, OutsideBackend } from "../../../../../protocol/backends.js";
import type { ConfigValues } from "../config-schema.js";
import { pathIn } from "../paths.js";
import { modelOptionsIn } from "./grpc.js";

export function urlBackendOf({ proxy = {}, parameters, name = "" }: ConfigValues): OutsideBackend {
  const { upstream_url: url, api_key_env: variable, request_timeout_seconds: seconds } = proxy;
  if (!url) {
    throw new PaddockError("invalid_config", "upstream_url is missing. Give one such as http://127.0.0.1:8000/v1.");
  }
  const key = variable && process.env[variable]?.trim();
  if (variable && !key) {
    throw new PaddockError(
      "invalid_config",
      `api_key_env names ${/^[A-Z_\d]+$/.test(variable) ? variable : "a variable"}, which is not set. Start paddock with it.`,
    );
  }
  return {
    kind: "url",
    url,
    keyVariable: variable,
    model: proxy.upstream_model || parameters?.model || name,
    timeoutMs: seconds ? 1000 * seconds : undefined,
  };
}

export function grpcBackendOf(
  folder: string,
  target: GrpcBackend["target"],
  values: ConfigValues,
  given: Record<string, unknown>,
): OutsideBackend {
  const { backend = "", grpc = {}, parameters: { model = "" } = {} } = values;
  return {
    kind: "grpc",
    name: backend,
    target,
    modelsFolder: folder,
    health: { attempts: grpc.attempts || 20, intervalMs: 1000 * (grpc.attempts_sleep_time || 2) },
    options: {
      ...modelOptionsIn(folder, given),
      Model: model,
      ModelFile: model ? pathIn(folder, model) : folder,
      ModelPath: folder,
    },
  };
}
