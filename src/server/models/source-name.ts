import { basename, isAbsolute, resolve } from "node:path";
import { z } from "zod";
import { fromHubLink, isSourceName } from "../../hub/source.js";

const SOURCE_RULE = "must be a Hugging Face repository, as owner/name, or the absolute path of a folder or a GGUF file";
export const sourceName = z
  .string(SOURCE_RULE)
  .trim()
  .max(1000, SOURCE_RULE)
  .overwrite(fromHubLink)
  .refine(isSourceName, SOURCE_RULE)
  .transform((name) => (isAbsolute(name) ? resolve(name) : name));

const URL_RULE = "must be an http or https URL with no password or query, such as http://127.0.0.1:8000/v1";

/** Takes the base URL, with or without /v1 where it has no path, or that of the chat route. It never repeats a password. */
export const serverUrl = z
  .string(URL_RULE)
  .trim()
  .max(2000)
  .overwrite((url) => url.replace(/\/\/[^/]*@/, "//…@").replace(/\?.*/s, "?…"))
  .refine((url) => /^https?:\/\/[^@?#\s]+$/i.test(url) && URL.canParse(url), URL_RULE)
  .transform((url) =>
    url
      .replace(/(\/(chat\/)?completions)?\/*$/, "")
      .replace(/^[a-z]+:\/\/[^/]+$/i, "$&/v1")
      .replace(/^https?/i, (scheme) => scheme.toLowerCase()),
  );

/** A folder goes by its own name, so that its path is shown to no one. */
export const shortName = (source: string): string => (isAbsolute(source) ? basename(source) : source);
