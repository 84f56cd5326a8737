import { readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { PaddockError, rootCause } from "../errors/errors.js";
import { isGguf, isModelFile, MODEL_FOLDER } from "./model-files.js";
import { folderOf, type FolderSource, type SourceFile } from "./source.js";

export async function describeFile(folder: string, name: string): Promise<SourceFile> {
  const { size, mtimeMs } = await stat(join(folder, name));
  return { name, bytes: size, version: `${folder}@${mtimeMs}` };
}

async function namesIn(folder: string, isListed: (subfolder: string) => boolean): Promise<string[]> {
  const names: string[] = [];
  for (const entry of await readdir(folder, { withFileTypes: true })) {
    if (!entry.isDirectory()) names.push(entry.name);
    else if (isListed(entry.name)) {
      for (const name of await readdir(join(folder, entry.name))) names.push(`${entry.name}/${name}`);
    }
  }
  return names;
}

/** The files that may belong to a model, at the top and in the subfolders that `isListed` accepts. */
export async function listFolder(
  folder: string,
  isListed: (subfolder: string) => boolean = (name) => MODEL_FOLDER.test(name),
  isWanted: (name: string) => boolean = (name) => isModelFile(name) || isGguf(name),
): Promise<SourceFile[]> {
  try {
    const names = (await namesIn(folder, isListed)).filter(isWanted);
    return await Promise.all(names.map((name) => describeFile(folder, name)));
  } catch (error) {
    throw new PaddockError(
      "source_not_found",
      `Cannot read the folder ${folder} (${rootCause(error)}). Give a GGUF file, or a folder that holds config.json and the weights.`,
    );
  }
}

export async function isUnchanged(source: FolderSource): Promise<boolean> {
  const now = await Promise.all(
    source.files.map(({ name }) => describeFile(folderOf(source), name).catch(() => undefined)),
  );
  return isDeepStrictEqual(now, source.files);
}
