import { createReadStream } from "node:fs";
import { dirname } from "node:path";
import { buffer } from "node:stream/consumers";
import JSON5 from "json5";
import { parse } from "yaml";
import { invalid, PaddockError, rootCause } from "../errors/errors.js";
import { isSourceName } from "../hub/source.js";
import { LIMITS } from "../input/limits.js";
import { isRecord } from "../input/text.js";
import { defined } from "../input/validation.js";
import { CHAIVERSE_LIMITS } from "../protocol/parameters.js";
import { api, type Client } from "./client.js";
import { sourceName } from "./options.js";
import { fromPreset, isPreset } from "./presets.js";

/** Reads JSON or YAML. `what` names the content, and `shape` throws if it is of another kind. */
export async function readDataFile<T>(path: string, what: string, shape: (value: unknown) => T): Promise<T> {
  try {
    const bytes = await buffer(createReadStream(path, { end: LIMITS.settingsBytes }));
    if (bytes.length > LIMITS.settingsBytes) throw new Error(`it is larger than ${LIMITS.settingsBytes} bytes`);
    const text = new TextDecoder("utf-8", { fatal: true }).decode(bytes).replace(/\r\n?/g, "\n");
    return shape(/\.json$/i.test(path) ? JSON5.parse(text) : parse(text, { merge: true }));
  } catch (error) {
    // The parser's further lines quote the file, which may hold a token.
    const cause = rootCause(error).replace(/:?\n.*/s, "");
    throw invalid(`Cannot read the ${what} in ${path}: ${cause}. Give a JSON or YAML file, saved as UTF-8.`);
  }
}

export function keysAndValues(value: unknown): Record<string, unknown> {
  if (isRecord(value)) return value;
  throw new Error("it holds no keys and values");
}

export const PRESET_HELP =
  'settings that SillyTavern has exported, or "chaiverse" for its limits: 512 tokens in, one line of 64 out';

export async function readPreset(path: string | undefined): Promise<Record<string, unknown>> {
  if (path === undefined) return {};
  if (path === "chaiverse") return CHAIVERSE_LIMITS;
  return fromPreset(await readDataFile(path, "preset", keysAndValues), path);
}

/** Any other name can only be that of a model which the server has, such as one of its models folder. */
export const isSource = (typed: string): boolean => isSourceName(sourceName(typed));

export async function requireOnServer(client: Client, name: string): Promise<void> {
  await client.requireModel(name).catch((error: unknown) => {
    if (!(error instanceof PaddockError) || error.code !== "model_not_found") throw error;
    const why = `${JSON.stringify(name)} is neither a folder nor a repository, which is written owner/name.`;
    throw new PaddockError(error.code, `${why} ${error.message}`);
  });
  const { data: endpoints } = await client.json(api.v1.endpoints.$get);
  if (endpoints.some((endpoint) => endpoint.name.toLowerCase() === name.toLowerCase())) {
    throw invalid(`${name} is an endpoint. Name one of its models.`);
  }
}

/** Puts the typed model in place of any that the settings name. One that the server has becomes the parent. */
export function withModel(settings: Record<string, unknown>, typed: string): Record<string, unknown> {
  const model = isSource(typed) || settings.url ? { model_repo: sourceName(typed) } : { parent: typed };
  return { ...defined({ ...settings, model_repo: undefined, parent: undefined }), ...model };
}

export type SettingsFile = Record<"settings" | "preset", Record<string, unknown>>;

/** Reads a submission, or a SillyTavern preset. Folders that it names are relative to the file. */
export async function readSettingsFile(path: string): Promise<SettingsFile> {
  const settings = await readDataFile(path, "settings", keysAndValues);
  if (isPreset(settings)) return { settings: {}, preset: fromPreset(settings, path) };
  for (const key of ["model_repo", "base_repo", "reward_repo", "reward_base_repo"]) {
    if (typeof settings[key] === "string") settings[key] = sourceName(settings[key], dirname(path));
  }
  return { settings, preset: {} };
}
