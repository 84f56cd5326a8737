import { readFile } from "node:fs/promises";
import { homedir } from "node:os";
import { join } from "node:path";
import { fileSize } from "../host/disk.js";
import { PaddockError } from "../errors/errors.js";
import { type HubName, parseHubName } from "./name.js";
import type { HubSource, SourceFile } from "./source.js";

/** Where huggingface_hub keeps its downloads. paddock only reads there. */
export function hubCacheFolder(env: NodeJS.ProcessEnv): string {
  const home = env.HF_HOME || join(env.XDG_CACHE_HOME || join(homedir(), ".cache"), "huggingface");
  return env.HF_HUB_CACHE || env.HUGGINGFACE_HUB_CACHE || join(home, "hub");
}

const folderOf = (cache: string, repository: string): string => join(cache, `models--${repository.replace("/", "--")}`);

/** A copy of the right size, whose content is yet to be checked. Where links cannot be made, there are no blobs. */
export async function cachedCopy(
  cache: string | undefined,
  source: HubSource,
  file: SourceFile,
): Promise<string | undefined> {
  if (!cache) return undefined;
  const folder = folderOf(cache, (parseHubName(source.name) as HubName).repository);
  const checksum = /^\w+:([0-9a-f]+)$/.exec(file.version)?.[1] ?? "none";
  for (const path of [join(folder, "blobs", checksum), join(folder, "snapshots", source.commit, file.name)]) {
    if ((await fileSize(path).catch(() => undefined)) === file.bytes) return path;
  }
  return undefined;
}

export async function cachedSnapshot(cache: string, { repository, revision }: HubName): Promise<string> {
  const folder = folderOf(cache, repository);
  const commit = await readFile(join(folder, "refs", revision), "utf8").catch(() => revision);
  const snapshot = join(folder, "snapshots", commit.trim());
  if ((await fileSize(snapshot)) !== undefined) return snapshot;
  throw new PaddockError(
    "source_not_found",
    `HF_HUB_OFFLINE is set, and ${repository} at ${revision} is not in the Hugging Face cache. Unset it to download the model.`,
  );
}
