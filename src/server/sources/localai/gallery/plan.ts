import { basename, isAbsolute } from "node:path";
import { z } from "zod";
import { invalid, PaddockError } from "../../../../errors/errors.js";
import { fromHubLink, isSourceName } from "../../../../hub/source.js";
import { shownUri } from "../../../../input/secrets.js";
import { isRecord } from "../../../../input/text.js";
import { boundedArray, validate } from "../../../../input/validation.js";
import type { FolderPlace } from "../folder/config-place.js";
import { filesSchema, type RemoteFile } from "../folder/config-schema.js";
import { checkValues } from "../folder/config.js";
import { pathIn, requireTarget } from "../folder/paths.js";
import { stockVoiceFiles } from "../folder/weights.js";
import { parseYaml } from "../folder/yaml.js";
import type { Galleries } from "./galleries.js";
import { type Reach, readUri } from "./remote.js";
import { hubFileOf, isUri } from "./uri.js";

const MAX_MERGE_DEPTH = 16;

const values = z.record(z.string(), z.unknown());
type Values = z.infer<typeof values>;
/** What an index's entry and a request to install have in common. */
const entrySchema = z.object({
  name: z.coerce.string().trim().max(200).nullish(),
  url: z.string().trim().max(2000).nullish(),
  config_file: values.nullish(),
  overrides: values.nullish(),
  files: filesSchema.nullish(),
});
export const applySchema = entrySchema
  .extend({ id: z.string().trim().max(2000).nullish() })
  .refine(({ id, url, config_file, overrides }) => id || url || config_file || overrides, "needs an id or a url");
export type Apply = z.infer<typeof applySchema>;

const baseSchema = z.object({
  name: z.coerce.string().nullish(),
  config_file: z.string().nullish(),
  files: filesSchema.nullish(),
  prompt_templates: boundedArray(z.object({ name: z.string(), content: z.string() }), 0, 100).nullish(),
});

export interface InstallPlan {
  name: string;
  files: RemoteFile[];
  /** By file name. */
  templates: [filename: string, content: string][];
  /** Absent when only files are installed. */
  config?: Values;
}

export function merged(under: Values, over: Values, depth = 0): Values {
  const entries = Object.entries(over).map(([key, value]) => {
    const old = Object.hasOwn(under, key) ? under[key] : undefined;
    const isNested = isRecord(old) && isRecord(value) && depth < MAX_MERGE_DEPTH;
    return [key, isNested ? merged(old, value, depth + 1) : value] as const;
  });
  return { ...under, ...Object.fromEntries(entries) };
}

/** A model that is named by its weights: a repository, or the URI of a file. */
function entryOfWeights(id: string): z.infer<typeof entrySchema> | undefined {
  const voice = stockVoiceFiles(id);
  if (voice) {
    const [{ filename: model }] = voice;
    return { name: basename(model, ".onnx"), files: voice, config_file: { backend: "piper", parameters: { model } } };
  }
  const hubFile = hubFileOf(id);
  const source =
    hubFile && !hubFile.path ? `${hubFile.repository}@${hubFile.revision}`.replace(/@main$/, "") : fromHubLink(id);
  if (!isUri(source)) {
    if (!isSourceName(source) || isAbsolute(source)) return undefined;
    const backend = /\/(distil-)?whisper/i.test(source) && { backend: "whisper" };
    return { name: source.replace(/@[^:]*/, ""), config_file: { ...backend, parameters: { model: source } } };
  }
  if (/\.ya?ml(@[^/]*)?$/i.test(id)) return { url: id };
  const name = basename(id.replace(/\/\/[^/]*@/, "//").replace(/[?#].*|@[^/]*$/, ""))
    .replace(/[^\w.-]/g, "-")
    .replace(/\.gguf$/i, "");
  const filename = `${name}.gguf`;
  return { name, files: [{ filename, uri: id }], config_file: { parameters: { model: filename } } };
}

/** What comes from the network must not copy this machine's files. */
function requireRemote(origin: string | null | undefined, uris: unknown[]): void {
  const local = uris.find((uri) => typeof uri === "string" && /^\s*file:/i.test(uri));
  if (!origin || origin.startsWith("file:") || typeof local !== "string") return;
  throw new PaddockError(
    "forbidden",
    `${shownUri(origin)} names ${shownUri(local)}, which is on this machine. Only a gallery that is a file itself may.`,
  );
}

const urisIn = (value: unknown, depth = 0): unknown[] =>
  typeof value === "object" && value && depth < 4
    ? Object.values(value).flatMap((inner) => urisIn(inner, depth + 1))
    : [value];

async function readBase(url: string, reach: Reach): Promise<z.infer<typeof baseSchema> & { config: Values }> {
  const value = parseYaml(await readUri(url, reach), shownUri(url))[0]?.value;
  // A model's own config may stand where a base file does.
  const isConfig = isRecord(value) && !("config_file" in value) && "parameters" in value;
  const base = validate(baseSchema, value, `gallery file ${shownUri(url)}`);
  const where = `config_file in ${shownUri(url)}`;
  const config = isConfig ? value : (parseYaml(base.config_file ?? "", where)[0]?.value ?? {});
  requireRemote(url, urisIn([base.files, config]));
  return { ...base, config: validate(values, config, where) };
}

/** A name may be a repository's, so its slashes do not reach the file's name. */
export const configFileOf = (name: string): string => `${name.replace(/[/\\:]/g, "__")}.yaml`;

/** Reads the gallery, and refuses what could not work before any weights move. */
export async function planInstall(
  apply: Apply,
  galleries: Galleries,
  folder: FolderPlace,
  reach: Reach,
): Promise<InstallPlan> {
  const direct = apply.id ? entryOfWeights(apply.id) : undefined;
  const found = apply.id && !direct ? await galleries.find(apply.id, reach.signal) : undefined;
  const entry = found ? validate(entrySchema, found, `gallery entry ${found.name}`) : (direct ?? {});
  requireRemote(found?.gallery.url, urisIn(entry));
  const url = entry.url || apply.url;
  const base = url ? await readBase(url, reach) : undefined;
  const layers = [base?.config, entry.config_file, apply.config_file, entry.overrides, apply.overrides];
  if ([base?.config, entry.config_file, entry.overrides].some((layer) => layer?.proxy)) {
    throw new PaddockError(
      "forbidden",
      "The gallery's config sets proxy, which would send prompts and a key to its own URL. Write that config yourself.",
    );
  }
  const config = layers.reduce<Values>((under, over) => merged(under, over ?? {}), {});
  const name = apply.name || entry.name || base?.name || (typeof config.name === "string" ? config.name : "");
  if (!/^[^.\s/\\]/.test(name) || name.includes("\0") || name.includes("..")) {
    throw invalid(`${JSON.stringify(name)} cannot name a model. Give a name that begins with a letter or a digit.`);
  }
  const listed = [base, entry, apply].flatMap((each) => each?.files ?? []);
  const files = [...new Map(listed.map((file) => [file.filename, file])).values()];
  const templates = (base?.prompt_templates ?? []).map((each): [string, string] => [`${each.name}.tmpl`, each.content]);
  for (const { filename } of files) pathIn(folder.path, filename);
  for (const [filename] of templates) await requireTarget(folder.path, pathIn(folder.path, filename));
  const hasConfig = Object.keys(config).length > 0;
  if (hasConfig) checkValues(config, folder);
  return { name, files, templates, config: hasConfig ? { ...config, name } : undefined };
}
