import { isAbsolute, resolve } from "node:path";
import { z } from "zod";
import { fromHubLink, isSourceName } from "../../hub/name.js";

const SOURCE_RULE = "must be a Hugging Face repository, as owner/name, or the absolute path of a folder or a GGUF file";
export const sourceName = z
  .string(SOURCE_RULE)
  .trim()
  .max(1000, SOURCE_RULE)
  .overwrite(fromHubLink)
  .refine(isSourceName, SOURCE_RULE)
  .transform((name) => (isAbsolute(name) ? resolve(name) : name));
