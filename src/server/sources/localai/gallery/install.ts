import { readFile, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { stringify } from "yaml";
import { z } from "zod";
import { digestOf } from "../../../../blobs/digest.js";
import { conflict, PaddockError } from "../../../../errors/errors.js";
import { fileSize } from "../../../../host/disk.js";
import type { HubAccess } from "../../../../hub/repository.js";
import type { FolderModels } from "../folder/folder-models.js";
import { filesOf, type ModelsFolder } from "../folder/models-folder.js";
import { pathIn, writeWhole } from "../folder/paths.js";
import type { Entry } from "../folder/scan.js";
import { fetchFile, makeWay } from "./files.js";
import type { Galleries } from "./galleries.js";
import { type Apply, configFileOf, planInstall } from "./plan.js";
import { readRecords, removeInstalled, writeRecord } from "./records.js";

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

/** The config of this name, which must have a file of its own in the folder. */
export async function ownConfig(
  folder: ModelsFolder,
  name: string,
): Promise<{ entry: Entry; others: Entry[] } | undefined> {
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
export async function removalOf(
  { folder }: Pick<InstallServices, "folder">,
  name: string,
): Promise<() => Promise<void>> {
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
