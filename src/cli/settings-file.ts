import { createReadStream } from "node:fs";
import { dirname } from "node:path";
import { buffer } from "node:stream/consumers";
import JSON5 from "json5";
import { parse } from "yaml";
import { PaddockError, rootCause } from "../common/errors.js";
import { isRecord } from "../common/text.js";
import { sourceName } from "./options.js";

/** Settings with long templates reach a few kilobytes. */
const MAX_SETTINGS_BYTES = 256 << 10;

/** Reads a submission from JSON or YAML. Folders that it names are relative to the file. */
export async function readSettingsFile(path: string): Promise<Record<string, unknown>> {
  let settings: unknown;
  try {
    const bytes = await buffer(createReadStream(path, { end: MAX_SETTINGS_BYTES }));
    if (bytes.length > MAX_SETTINGS_BYTES) throw new Error(`it is larger than ${MAX_SETTINGS_BYTES} bytes`);
    const text = new TextDecoder("utf-8", { fatal: true }).decode(bytes).replace(/\r\n?/g, "\n");
    settings = /\.json$/i.test(path) ? JSON5.parse(text) : parse(text, { merge: true });
    if (!isRecord(settings)) {
      throw new Error("it holds no keys and values");
    }
  } catch (error) {
    // The parser's further lines quote the file, which may hold a token.
    const cause = rootCause(error).replace(/:?\n.*/s, "");
    throw new PaddockError(
      "invalid_request",
      `Cannot read the settings in ${path}: ${cause}. Give a JSON or YAML file, saved as UTF-8.`,
    );
  }
  const resolved = { ...settings } as Record<string, unknown>;
  for (const key of ["model_repo", "base_repo", "reward_repo", "reward_base_repo"]) {
    if (typeof resolved[key] === "string") resolved[key] = sourceName(resolved[key], dirname(path));
  }
  return resolved;
}
