import { readdir, readFile, rename, rm, rmdir } from "node:fs/promises";
import { basename, dirname, join, relative, sep } from "node:path";
import { stringify } from "yaml";
import { z } from "zod";
import { digestOf } from "../../../../blobs/digest.js";
import { conflict, PaddockError } from "../../../../errors/errors.js";
import { fileSize } from "../../../../host/disk.js";
import type { HubAccess } from "../../../../hub/repository.js";
import type { FolderModels } from "../folder/folder-models.js";
import { type Entry, filesOf, type ModelsFolder } from "../folder/models-folder.js";
import { liesIn, pathIn, writeWhole } from "../folder/paths.js";
import { parseYaml, readText } from "../folder/yaml.js";
import { fetchFile, makeWay } from "./files.js";
import type { Galleries } from "./galleries.js";
import { type Apply, configFileOf, planInstall } from "./plan.js";

/** What each install wrote is kept beside it under LocalAI's own file name, so either program can remove the other's. */
const PREFIX = "._gallery_";

const recordSchema = z.object({
  /** A digest of the request, once all of it is done. */
  request: z.string().optional(),
  files: z.array(z.object({ filename: z.string() })).nullish(),
});

interface InstallRecord {
  configFile: string;
  request?: string;
  paths: string[];
}

/** One that cannot be read claims no files. */
async function readRecords(folder: string): Promise<InstallRecord[]> {
  const read = async (name: string): Promise<InstallRecord> => {
    const { request, files } = recordSchema.parse(parseYaml(await readText(join(folder, name), name), name)[0]?.value);
    const paths = (files ?? []).map(({ filename }) => pathIn(folder, filename));
    return { configFile: name.slice(PREFIX.length), request, paths };
  };
  const names = (await readdir(folder).catch(() => [])).filter((name) => name.startsWith(PREFIX));
  const results = await Promise.allSettled(names.map(read));
  return results.flatMap((result) => (result.status === "fulfilled" ? [result.value] : []));
}

function writeRecord(folder: string, name: string, paths: Iterable<string>, request?: string): Promise<void> {
  const files = [...paths].map((path) => ({ filename: relative(folder, path).replaceAll(sep, "/") }));
  const path = join(folder, PREFIX + configFileOf(name));
  return files.length > 0 || request
    ? writeWhole(path, stringify({ name, request, files }))
    : rm(path, { force: true });
}

/** Deletes the config, and what its install wrote that is not among `kept`. */
async function removeInstalled(folder: string, configFile: string, kept: ReadonlySet<string>): Promise<void> {
  const records = await readRecords(folder);
  const own = records.find((record) => record.configFile === configFile);
  const shared = new Set([...kept, ...records.flatMap((record) => (record === own ? [] : record.paths))]);
  await rm(join(folder, configFile), { force: true });
  for (const path of own?.paths.filter((each) => !shared.has(each)) ?? []) {
    if (!(await liesIn(folder, path))) continue;
    await rm(path, { force: true });
    // It fails at the first folder that still holds something.
    for (let parent = dirname(path); parent !== folder; parent = dirname(parent)) {
      await rmdir(parent).catch(() => undefined);
    }
  }
  await rm(join(folder, PREFIX + basename(configFile)), { force: true });
}

export interface InstallServices {
  folder: ModelsFolder;
  folderModels: FolderModels;
  galleries: Galleries;
  hub: HubAccess;
}

export const installProgressSchema = z.object({
  name: z.string(),
  filename: z.string(),
  doneBytes: z.number(),
  totalBytes: z.number().optional(),
  /** Of all the files, from 0 to 1. */
  share: z.number(),
});
export type InstallProgress = z.infer<typeof installProgressSchema>;

/** Whether this very request has been carried out, and its files are still there. It needs no network. */
export async function isInstalled({ path }: ModelsFolder, apply: Apply): Promise<boolean> {
  const record = (await readRecords(path)).find(({ request }) => request === digestOf(apply));
  return record !== undefined && !(await Promise.all(record.paths.map(fileSize))).includes(undefined);
}

/** It can run again after being stopped at any point. The config is written last, so that no half of a model is served. */
export async function install(
  { folder: { path: folder, place }, folderModels, galleries, hub }: InstallServices,
  apply: Apply,
  signal: AbortSignal,
  report: (progress: InstallProgress) => void,
): Promise<void> {
  const { name, files, templates, config } = await planInstall(apply, galleries, place, { hub, signal });
  const records = await readRecords(folder);
  const ours = new Set(records.flatMap(({ paths }) => paths));
  const owned = new Set(records.find(({ configFile }) => configFile === configFileOf(name))?.paths);
  const claim = async (paths: string[]): Promise<void> => {
    for (const path of paths) owned.add(path);
    await writeRecord(folder, name, owned);
  };
  for (const [index, file] of files.entries()) {
    const onProgress = (doneBytes: number, totalBytes?: number): void => {
      const share = (index + doneBytes / (totalBytes || Infinity)) / files.length;
      report({ name, filename: file.filename, doneBytes, totalBytes, share });
    };
    const written = await fetchFile(file, { folder, hub, signal, ours, onProgress });
    await claim([...written, ...[pathIn(folder, file.filename)].filter((path) => ours.has(path))]);
  }
  const replaced = new Map<string, string | undefined>();
  const texts = config ? [...templates, [configFileOf(name), stringify(config)] as const] : templates;
  for (const [filename, text] of texts) {
    const path = pathIn(folder, filename);
    const isSame = (await readFile(path, "utf8").catch(() => undefined)) === text;
    // Someone may have edited it, even if an install wrote it.
    if (!isSame) {
      replaced.set(path, await makeWay(path));
      await writeWhole(path, text);
    }
    if (!isSame || ours.has(path)) await claim([path]);
  }
  report({ name, filename: configFileOf(name), doneBytes: 0, share: Math.sign(files.length) });
  try {
    await folderModels.prove(name, signal);
  } catch (error) {
    signal.throwIfAborted();
    // Downloads stay, for another try.
    for (const [path, aside] of replaced) await (aside ? rename(aside, path) : rm(path));
    const kept = [...owned].filter((path) => !replaced.has(path) || ours.has(path));
    await writeRecord(folder, name, kept);
    throw error;
  }
  await writeRecord(folder, name, owned, digestOf(apply));
}

type OwnConfig = { entry: Entry; others: Entry[] };

/** The config of this name, which must have a file of its own in the folder. */
export async function ownConfig(folder: ModelsFolder, name: string): Promise<OwnConfig | undefined> {
  const entries = await folder.all(0);
  const entry = entries.find((each) => each.name === name && !each.isLoose);
  const others = entries.filter((each) => each !== entry);
  if (!entry) return undefined;
  if (others.some(({ file }) => file === entry.file) || (await fileSize(join(folder.path, entry.file))) === undefined) {
    throw conflict(`${name} is one of a list of models in ${entry.file}. Edit that file.`);
  }
  return { entry, others };
}

/** Finds what to remove, or says why it cannot be. Weights that no install brought are the user's own, and stay. */
export async function removalOf({ folder }: { folder: ModelsFolder }, name: string): Promise<() => Promise<void>> {
  const own = await ownConfig(folder, name);
  if (!own && !(await readRecords(folder.path)).some(({ configFile }) => configFile === configFileOf(name))) {
    const why = (await folder.all()).some((entry) => entry.name === name)
      ? `${name} was not installed from a gallery, so it is left alone. Delete the file yourself.`
      : `The models folder has no model named ${JSON.stringify(name.slice(0, 200))}. "paddock models list" shows them.`;
    throw new PaddockError("model_not_found", why);
  }
  const configs = (own?.others ?? (await folder.all())).flatMap((entry) =>
    "config" in entry && !entry.isLoose ? [entry.config] : [],
  );
  const kept = configs.flatMap((config) => [
    ...filesOf(config),
    ...Object.values(config.own.slots ?? {}).map(({ file }) => join(folder.path, file)),
  ]);
  return () => removeInstalled(folder.path, own?.entry.file ?? configFileOf(name), new Set(kept));
}
