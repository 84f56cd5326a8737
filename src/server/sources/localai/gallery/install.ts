import { existsSync } from "node:fs";
import { readFile, rename, rm, rmdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import { stringify } from "yaml";
import { z } from "zod";
import { digestOf, hashFile } from "../../../../blobs/digest.js";
import { conflict, PaddockError } from "../../../../errors/errors.js";
import { fileSize } from "../../../../host/disk.js";
import type { HubAccess } from "../../../../hub/repository.js";
import type { FolderModels } from "../folder/folder-models.js";
import type { Entry, ModelsFolder } from "../folder/models-folder.js";
import { liesIn, writeWhole } from "../folder/paths.js";
import { alone, setAside } from "./files.js";
import type { Galleries } from "./galleries.js";
import { type Apply, configFileOf, type InstallPlan, planInstall } from "./plan.js";
import { type InstallRecord, readRecords, usedBy, writeRecord } from "./records.js";
import { choosePlaces, moveIn, relocated, stage, type StagedFile, stagingFolder } from "./staging.js";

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

interface Claims {
  own: InstallRecord;
  records: InstallRecord[];
  /** By another install, or another config. */
  isUsed: (path: string) => boolean;
}

async function claimsOn(folder: ModelsFolder, configFile: string): Promise<Claims> {
  const [records, entries] = [await readRecords(folder.path), await folder.all(0)];
  const own = records.find((record) => record.configFile === configFile) ?? { configFile, files: new Map() };
  const others = entries.filter(({ file }) => file !== configFile);
  const isNamed = usedBy(folder.path, others);
  const isUsed = (path: string): boolean =>
    isNamed(path) || records.some((each) => each !== own && each.files.has(path));
  return { own, records, isUsed };
}

/** Whether this very request has been carried out, and its files are still there. It needs no network. */
export async function isInstalled({ path }: ModelsFolder, apply: Apply): Promise<boolean> {
  const record = (await readRecords(path)).find(({ request }) => request === digestOf(apply));
  return record !== undefined && !(await Promise.all([...record.files.keys()].map(fileSize))).includes(undefined);
}

async function requireOwnConfigFile(folder: ModelsFolder, { name }: InstallPlan): Promise<void> {
  const file = configFileOf(name);
  const other = (await folder.all(0)).find((entry) => entry.file === file && entry.name !== name);
  if (other) throw conflict(`${file} is the config of ${other.name}. Install ${name} under another name.`);
}

/** Puts the files in place, and then the config. Returns a function that takes the config back. */
async function commit(folder: ModelsFolder, plan: InstallPlan, staged: StagedFile[]): Promise<() => Promise<void>> {
  const { name, config } = plan;
  const [configFile, staging] = [configFileOf(name), stagingFolder(folder.path, name)];
  for (const { path, filename } of staged) {
    if ((await fileSize(path)) !== undefined) continue;
    throw new PaddockError("overloaded", `${filename} was removed while ${name} was being installed. Try again.`);
  }
  if (config) await requireOwnConfigFile(folder, plan);
  const { own, records, isUsed } = await claimsOn(folder, configFile);
  const isOnlyOurs = (path: string, sha256: string): boolean =>
    own.files.has(path) && (own.files.get(path)?.sha256 || sha256) === sha256 && !isUsed(path);
  const placement = await choosePlaces(folder.path, plan, staged, isOnlyOurs);
  for (const { target, isThere, sha256, origin } of placement.files) {
    // One that the user brought stays theirs.
    const isInstalledFile = records.some(
      ({ files }) => files.has(target) && (files.get(target)?.sha256 || sha256) === sha256,
    );
    if (!isThere || isInstalledFile) own.files.set(target, { sha256, origin });
  }
  await writeRecord(folder.path, { ...own, name, request: undefined });
  const unplaced = await moveIn(folder.path, staging, placement);
  if (unplaced.length > 0) {
    // The folder's lock is this server's only, and another has taken a name. So the places are chosen again.
    for (const { target, isFree } of unplaced) if (isFree) own.files.delete(target);
    await writeRecord(folder.path, { ...own, name, request: undefined });
    return commit(folder, plan, staged);
  }
  await rm(staging, { recursive: true, force: true });

  const [path, text] = [join(folder.path, configFile), config && stringify(relocated(config, placement))];
  if (!text || text === (await readFile(path, "utf8").catch(() => undefined))) return () => Promise.resolve();
  // Someone may have edited it, even if an install wrote it.
  const aside = await setAside(path);
  await writeWhole(path, text);
  return () => (aside ? rename(aside, path) : rm(path, { force: true }));
}

export interface InstallRun {
  signal: AbortSignal;
  report: (progress: InstallProgress) => void;
  /** Once the signal has aborted: whether that is for good, and not for a restart. */
  isCancelled: () => Promise<boolean>;
}

/** It can run again after being stopped at any point. The config is written last, so that no half of a model is served. */
export async function install(services: InstallServices, apply: Apply, run: InstallRun): Promise<void> {
  const [{ folder, folderModels, galleries, hub }, { signal, report }] = [services, run];
  const plan = await planInstall(apply, galleries, folder.place, { hub, signal });
  const { name, files } = plan;
  const [configFile, staging] = [configFileOf(name), stagingFolder(folder.path, name)];
  const inFolder = <T>(work: () => Promise<T>): Promise<T> => alone(folder.path, signal, work);
  function onProgress(index: number, doneBytes: number, totalBytes?: number): void {
    const share = (index + doneBytes / (totalBytes || Infinity)) / (files.length || 1);
    report({ name, filename: files[index]?.filename ?? "", doneBytes, totalBytes, share });
  }
  onProgress(0, 0);
  if (plan.config) await requireOwnConfigFile(folder, plan);
  await alone(staging, signal, async () => {
    let undo: (() => Promise<void>) | undefined;
    try {
      const staged = await stage(folder.path, plan, await readRecords(folder.path), { hub, signal }, onProgress);
      undo = await inFolder(() => commit(folder, plan, staged));
      report({ name, filename: configFile, doneBytes: 0, share: Math.sign(files.length) });
      await folderModels.prove(name, signal);
    } catch (error) {
      if (signal.aborted && !(await run.isCancelled())) throw error;
      await undo?.();
      if (undo) folderModels.drop(name);
      // A download that the network broke off stays, for another try.
      const mayResume = !signal.aborted && error instanceof PaddockError && error.code === "hub_unavailable";
      if (!mayResume) await rm(staging, { recursive: true, force: true });
      throw error;
    }
    await inFolder(async () => {
      await writeRecord(folder.path, { ...(await claimsOn(folder, configFile)).own, name, request: digestOf(apply) });
    });
  });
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

/** The config file that a removal would delete. Undefined when nothing of that name has been installed, even in part. */
export async function removableConfig(folder: ModelsFolder, name: string): Promise<string | undefined> {
  const own = await ownConfig(folder, name);
  if (own) return own.entry.file;
  const file = configFileOf(name);
  if ((await folder.all()).some((entry) => entry.file === file)) return undefined;
  const isRecorded = (await readRecords(folder.path)).some(({ configFile }) => configFile === file);
  return isRecorded || existsSync(stagingFolder(folder.path, name)) ? file : undefined;
}

export async function notRemovable(folder: ModelsFolder, name: string): Promise<PaddockError> {
  const why = (await folder.all()).some((entry) => entry.name === name)
    ? `${name} was not installed from a gallery, so it is left alone. Delete the file yourself.`
    : `The models folder has no model named ${JSON.stringify(name.slice(0, 200))}. "paddock models list" shows them.`;
  return new PaddockError("model_not_found", why);
}

/** Deletes the config, and what its install brought, unless another model uses that or the user has changed it. */
export function uninstall(folder: ModelsFolder, name: string, signal: AbortSignal): Promise<void> {
  return alone(folder.path, signal, async () => {
    const configFile = await removableConfig(folder, name);
    if (configFile === undefined) return;
    const { own, isUsed } = await claimsOn(folder, configFile);
    await rm(join(folder.path, configFile), { force: true });
    await rm(stagingFolder(folder.path, name), { recursive: true, force: true });
    for (const [path, { sha256 }] of own.files) {
      if (isUsed(path) || !(await liesIn(folder.path, path))) continue;
      if (sha256 && sha256.toLowerCase() !== (await hashFile(path).catch(() => undefined))) continue;
      await rm(path, { force: true });
      // It fails at the first folder that still holds something.
      for (let parent = dirname(path); parent !== folder.path; parent = dirname(parent)) {
        await rmdir(parent).catch(() => undefined);
      }
    }
    await writeRecord(folder.path, { configFile, files: new Map() });
  });
}
