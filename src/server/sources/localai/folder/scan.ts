import { readdir, stat } from "node:fs/promises";
import { basename, join } from "node:path";
import { type Failure, PaddockError, systemCode, toFailure } from "../../../../errors/errors.js";
import { fileSize } from "../../../../host/disk.js";
import { ConfigPlace, type FolderPlace } from "./config-place.js";
import { nameIn, type ReadConfig, readConfig } from "./config.js";
import { isOldFormat, magicOf } from "./weights.js";
import { parseYaml, readText } from "./yaml.js";

/** A gallery's worth of models, each with its templates. */
const MAX_FILES = 20_000;
export const CONFIG_FILE = /\.ya?ml$/i;
const NEVER_WEIGHTS = /\.(ya?ml|tmpl|json|md|txt|keep|partial|replaced|zip|gz|tgz|tar|bz2|png|wav)$|mmproj/i;
/** libllama finds these from the first part. */
const LATER_PART = /-(?!00001)\d{5}-of-\d{5}\.gguf$/i;

export type Entry = {
  name: string;
  /** Its config, or else its weights, as messages name it. */
  file: string;
  createdAt: number;
  /** Weights with no config. */
  isLoose: boolean;
} & (ReadConfig | { notes: string[]; failure: Failure });

export async function fileNames(folder: string): Promise<string[]> {
  const names = await readdir(folder).catch((error: unknown) => {
    if (systemCode(error) === "ENOENT") return [];
    throw error;
  });
  if (names.length <= MAX_FILES) return names.filter((name) => !name.startsWith(".")).sort();
  throw new PaddockError(
    "invalid_config",
    `The models folder has more than ${MAX_FILES} files. Give one that holds only models.`,
  );
}

const failed = (error: unknown): { notes: string[]; failure: Failure } => ({ notes: [], failure: toFailure(error) });

/** `path` holds one config, a list of them, or several documents. */
async function entriesIn(folder: FolderPlace, path: string, watch: (path: string) => void): Promise<Entry[]> {
  const file = basename(path);
  const found = await stat(path).catch(() => undefined);
  const common = { file, createdAt: found?.mtimeMs ?? 0, isLoose: false };
  const entries: Entry[] = [];
  let text = "";
  try {
    for (const { value, lineOf } of found?.isDirectory() ? [] : parseYaml((text = await readText(path, file)), file)) {
      for (const [index, each] of [value].flat().entries()) {
        const place = new ConfigPlace(
          folder,
          file,
          (keys) => lineOf(Array.isArray(value) ? [index, ...keys] : keys),
          watch,
        );
        entries.push({ ...common, name: nameIn(each, file), ...(await readConfig(each, place).catch(failed)) });
      }
    }
    return entries;
  } catch (error) {
    // So that a request for the model hears what is wrong with its file.
    const names = [...text.matchAll(/^(?:- +)?name: *["']?([^\s"'#]+)/gm)].map(([, name]) => name as string);
    return (names.length > 0 ? names : [nameIn(undefined, file)]).map((name) => ({
      ...common,
      name,
      ...failed(error),
    }));
  }
}

async function looseEntry(folder: FolderPlace, file: string, watch: (path: string) => void): Promise<Entry[]> {
  const found = await stat(join(folder.path, file)).catch(() => undefined);
  const magic = found?.isFile() ? await magicOf(join(folder.path, file)).catch(() => "") : undefined;
  const isVoice = /\.onnx$/i.test(file) && (await fileSize(join(folder.path, `${file}.json`))) !== undefined;
  if (magic === undefined || !(isVoice || magic === "GGUF" || isOldFormat(magic) || /\.gguf$/i.test(file))) return [];
  const place = Object.assign(new ConfigPlace(folder, file, () => 1, watch), {
    // It has no lines to point to.
    at: async <T>(_: string[], work: () => T | Promise<T>): Promise<T> => work(),
  });
  const read = await readConfig({ parameters: { model: file } }, place).catch(failed);
  return [{ name: file, file, createdAt: found?.mtimeMs ?? 0, isLoose: true, ...read }];
}

/** Configs come first. One that is broken is an entry too, with its failure. */
export async function scan(place: FolderPlace, watch: (path: string) => void): Promise<Entry[]> {
  const { path: folder, configFile } = place;
  const [names, entries] = [await fileNames(folder), [] as Entry[]];
  const configs = names.filter((name) => CONFIG_FILE.test(name)).map((name) => join(folder, name));
  for (const path of new Set([...(configFile ? [configFile] : []), ...configs])) {
    watch(path);
    entries.push(...(await entriesIn(place, path, watch)));
  }
  for (const name of names.filter((each) => !NEVER_WEIGHTS.test(each) && !LATER_PART.test(each))) {
    watch(join(folder, name));
    entries.push(...(await looseEntry(place, name, watch)));
  }
  return entries;
}
