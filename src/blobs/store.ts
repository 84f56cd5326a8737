import { constants } from "node:fs";
import { copyFile, readdir, rm, stat } from "node:fs/promises";
import { dirname, join, relative, sep } from "node:path";
import { notFound, PaddockError, systemCode } from "../errors/errors.js";
import { fileSize } from "../host/disk.js";
import { makeFolder, writeDurably } from "../host/durable.js";
import { makePrivate, PRIVATE_FOLDER } from "../host/private.js";
import { hashFile } from "./digest.js";

/** Files by name, such as `artifacts/KEY.gguf`. A name that ends in a slash stands for all that are below it. */
export interface Store {
  size(name: string): Promise<number | undefined>;
  /** No reader sees half of it. */
  put(name: string, path: string): Promise<void>;
  /** Writes `path` as it goes. It throws `not_found`. */
  get(name: string, path: string): Promise<void>;
  list(folder: string): Promise<string[]>;
  /** Succeeds when there is nothing to remove. */
  remove(name: string): Promise<void>;
}

export const artifactName = (key: string): string => `artifacts/${key}.gguf`;
/** For a build or a training. */
export const scratchName = (id: string): string => `builds/${id}/`;
export const rewardName = (id: string): string => `rewards/${id}/`;

export const noSuchBlob = (name: string): PaddockError =>
  notFound(`The store has no ${name}. Submit the model again, or restore a backup.`);

/** `path` appears only once `write` has filled a file beside it. It is then on the disk, and private. */
async function whole(path: string, write: (partial: string) => Promise<void>): Promise<void> {
  await makeFolder(dirname(path), PRIVATE_FOLDER);
  // A copy takes the mode of its original.
  await writeDurably(path, (partial) => write(partial).then(() => makePrivate(partial)));
}

/** S3's own checksums are not to be relied on. A sound copy at `path` is kept. */
export async function getVerified(store: Store, name: string, path: string, sha256?: string | null): Promise<void> {
  if (sha256 && (await fileSize(path)) !== undefined && (await hashFile(path)) === sha256) return;
  await whole(path, async (partial) => {
    await store.get(name, partial);
    const found = sha256 && (await hashFile(partial));
    if (!sha256 || found === sha256) return;
    throw new PaddockError(
      "corrupt_model",
      `${name} is damaged in the store: its SHA-256 is ${found}, and ${sha256} was recorded. Tear down its models, and submit them again.`,
    );
  });
}

/** Copies all that is below a name, keeping the rest of each name. */
export async function copyFolder(from: FolderStore, fromName: string, to: Store, toName: string): Promise<void> {
  for (const name of await from.list(fromName)) await to.put(toName + name.slice(fromName.length), from.path(name));
}

export class FolderStore implements Store {
  constructor(private readonly root: string) {}

  path(name: string): string {
    return join(this.root, name);
  }

  size(name: string): Promise<number | undefined> {
    return fileSize(this.path(name));
  }

  put(name: string, path: string): Promise<void> {
    return whole(this.path(name), (partial) => copyFile(path, partial, constants.COPYFILE_FICLONE));
  }

  async get(name: string, path: string): Promise<void> {
    if ((await this.size(name)) === undefined) throw noSuchBlob(name);
    await copyFile(this.path(name), path, constants.COPYFILE_FICLONE);
  }

  async list(folder: string): Promise<string[]> {
    const found = await readdir(this.path(folder), { recursive: true }).catch((error: unknown) => {
      if (systemCode(error) === "ENOENT") return [];
      throw error;
    });
    const names: string[] = [];
    for (const path of found.map((each) => join(this.root, folder, each))) {
      // It may have been renamed just now.
      if ((await stat(path).catch(() => undefined))?.isFile()) {
        names.push(relative(this.root, path).replaceAll(sep, "/"));
      }
    }
    return names.sort();
  }

  remove(name: string): Promise<void> {
    return rm(this.path(name), { recursive: true, force: true });
  }
}
