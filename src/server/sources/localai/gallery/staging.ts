// An install gathers its files in a hidden folder. Only when all are there does it choose where they go.
import { constants, copyFile, link, lstat, mkdir, realpath, rm, stat } from "node:fs/promises";
import { dirname, join, relative, sep } from "node:path";
import { digestOf, hashFile } from "../../../../blobs/digest.js";
import { conflict, listSome, systemCode } from "../../../../errors/errors.js";
import { fileSize } from "../../../../host/disk.js";
import { linkDurably, makeFolder, moveDurably } from "../../../../host/durable.js";
import { isRecord } from "../../../../input/text.js";
import { pathIn, requireTarget, writeWhole } from "../folder/paths.js";
import { isArchive, unpack } from "./archives.js";
import { download } from "./files.js";
import { configFileOf, type InstallPlan } from "./plan.js";
import { type InstallRecord, originOf } from "./records.js";
import type { Reach } from "./remote.js";

export interface StagedFile {
  /** From the models folder, as the gallery gave it. */
  filename: string;
  /** Where its bytes are now: in the staging folder or, if they were here already, in the models folder. */
  path: string;
  sha256: string;
  origin?: string;
}

export const stagingFolder = (folder: string, name: string): string => join(folder, `.${configFileOf(name)}.staging`);

const hashIfThere = async (path: string): Promise<string | undefined> =>
  (await stat(path).catch(() => undefined))?.isFile() ? hashFile(path) : undefined;

async function copyTo(path: string, from: string): Promise<void> {
  await mkdir(dirname(path), { recursive: true });
  await rm(path, { force: true });
  await link(await realpath(from), path).catch(() => copyFile(from, path, constants.COPYFILE_FICLONE));
}

/** It goes on from where an earlier attempt stopped. */
export async function stage(
  folder: string,
  { name, files, templates }: InstallPlan,
  records: readonly InstallRecord[],
  reach: Reach,
  onProgress: (index: number, doneBytes: number, totalBytes?: number) => void,
): Promise<StagedFile[]> {
  const staged = new Map<string, StagedFile>();
  const add = (file: StagedFile): unknown => staged.set(file.filename, file);
  const nameIn = (root: string, path: string): string => relative(root, path).replaceAll(sep, "/");
  const own = ownFolder(name);
  for (const [index, file] of files.entries()) {
    const [usual, origin] = [pathIn(folder, file.filename), originOf(file)];
    const filename = nameIn(folder, usual);
    // What an earlier attempt fetched from another address is never taken for it.
    const root = join(stagingFolder(folder, name), digestOf([origin, file.sha256]).slice(0, 8));
    const fresh = join(root, filename);
    let found: Pick<StagedFile, "path" | "sha256"> | undefined;
    for (const path of [usual, join(folder, own, filename)]) {
      const known = records.map((record) => record.files.get(path)).find((each) => each?.origin === origin);
      const sha256 = file.sha256 || known?.sha256;
      if (!found && sha256 && sha256 === (await hashIfThere(path))) found = { path, sha256 };
    }
    if (!found) {
      await requireTarget(folder, usual);
      const report = onProgress.bind(null, index);
      if ((await fileSize(fresh)) === undefined) await download(file, fresh, reach, report);
      found = { path: fresh, sha256: file.sha256 || (await hashFile(fresh)) };
    }
    add({ filename, origin, ...found });
    if (!isArchive(filename)) continue;
    if (found.path !== fresh) await copyTo(fresh, found.path);
    for (const path of await unpack(fresh, reach.signal, (member) =>
      requireTarget(folder, join(folder, nameIn(root, member))),
    )) {
      add({ filename: nameIn(root, path), path, sha256: await hashFile(path) });
    }
  }
  for (const [given, text] of templates) {
    const filename = nameIn(folder, pathIn(folder, given));
    const path = join(stagingFolder(folder, name), "templates", filename);
    await writeWhole(path, text);
    add({ filename, path, sha256: await hashFile(path) });
  }
  return [...staged.values()];
}

/** Where a model's files go, all together, when the name of one is taken. */
const ownFolder = (name: string): string => configFileOf(name).replace(/\.yaml$/, ".files");

export interface FilePlaces {
  /** What goes before each file's name: nothing, or the model's own folder and a slash. */
  prefix: string;
  /** One that `isThere` has the right content already. */
  files: (StagedFile & { target: string; isThere: boolean; isFree: boolean })[];
}

/** `mayReplace` is asked about each file that is in the way, with its checksum. */
export async function choosePlaces(
  folder: string,
  { name, config }: InstallPlan,
  staged: readonly StagedFile[],
  mayReplace: (path: string, sha256: string) => boolean,
): Promise<FilePlaces> {
  const refused: string[] = [];
  for (const prefix of config ? ["", `${ownFolder(name)}/`] : [""]) {
    const files: FilePlaces["files"] = [];
    for (const file of staged) {
      const target = join(folder, prefix, file.filename);
      const isFree = await lstat(target).then(
        () => false,
        (error: unknown) => systemCode(error) === "ENOENT",
      );
      const present = isFree ? undefined : file.path === target ? file.sha256 : await hashIfThere(target);
      const isThere = present === file.sha256;
      if (isFree || isThere || (present && mayReplace(target, present))) {
        files.push({ ...file, target, isThere, isFree });
      } else refused.push(prefix + file.filename);
    }
    if (files.length === staged.length) return { prefix, files };
  }
  throw conflict(
    `${name} was not installed, since the models folder already has other content in ${listSome(refused)}. Move that away, or remove the model that uses it.`,
  );
}

/** It stops at a name that another server has taken since it was free. Returns the files that it has then not placed. */
export async function moveIn(folder: string, staging: string, { files }: FilePlaces): Promise<FilePlaces["files"]> {
  const absent = files.filter(({ isThere }) => !isThere);
  for (const [index, { path, target, isFree }] of absent.entries()) {
    await requireTarget(folder, target);
    await makeFolder(dirname(target));
    const put = (from: string): Promise<boolean> =>
      isFree ? linkDurably(from, target) : moveDurably(from, target).then(() => true);
    let isPlaced = path.startsWith(staging + sep) ? await put(path).catch(unlessOtherDisk) : undefined;
    if (isPlaced === undefined) {
      const partial = join(dirname(target), `.${digestOf([target, staging])}.partial`);
      await copyTo(partial, path);
      isPlaced = await put(partial).finally(() => rm(partial, { force: true }));
    }
    if (!isPlaced) return absent.slice(index);
  }
  return [];
}

function unlessOtherDisk(error: unknown): undefined {
  if (systemCode(error) === "EXDEV") return undefined;
  throw error;
}

/** These hold words that a file or a folder may happen to be named. */
const NO_PATHS = ["name", "backend", "description", "usage", "stopwords", "roles", "known_usecases"];

/** The config, naming each of its files where that now lies. */
export function relocated(config: Record<string, unknown>, { prefix, files }: FilePlaces): Record<string, unknown> {
  function moved(value: unknown, isTemplate: boolean): unknown {
    if (Array.isArray(value)) return value.map((each) => moved(each, isTemplate));
    if (isRecord(value)) {
      const entries = Object.entries(value).map(([key, each]) => [key, moved(each, isTemplate)]);
      return Object.fromEntries(entries);
    }
    if (typeof value !== "string") return value;
    // A back end's options are written as name:value.
    const [, option = "", path = ""] = /^(\w+:(?!\/))?(?:\.\/)?(.*?)\/?$/s.exec(value.trim()) ?? [];
    const names = ({ filename }: StagedFile): boolean =>
      filename === path || (isTemplate ? filename === `${path}.tmpl` : filename.startsWith(`${path}/`));
    return files.some(names) ? option + prefix + path : value;
  }
  if (!prefix) return config;
  return Object.fromEntries(
    Object.entries(config).map(([key, value]) => [
      key,
      NO_PATHS.includes(key) ? value : moved(value, key === "template"),
    ]),
  );
}
