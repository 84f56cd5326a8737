import { createHash, type Hash } from "node:crypto";
import { mkdir, open, rename, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import pLimit from "p-limit";
import { feedHash, hashFile } from "../blobs/digest.js";
import { fileSize } from "../host/disk.js";
import { PaddockError, toFailure } from "../errors/errors.js";
import { cachedCopy } from "./cache.js";
import { type HubName, parseHubName } from "./name.js";
import { type HubAccess, HubRepository } from "./repository.js";
import { withRetries } from "./retries.js";
import type { HubSource, SourceFile } from "./source.js";

const PARALLEL_FILES = 4;
/** Given back when the disk fills, so that the failure itself can be stored. */
const RELIEF_BYTES = 8 << 20;

export interface Download {
  source: HubSource;
  files: readonly SourceFile[];
  folder: string;
  access: HubAccess;
  signal?: AbortSignal;
}

export interface DownloadListener {
  received(bytes: number): void;
  retrying(message: string): void;
  /** The first `bytes` of a file are at `path`, which may be renamed once this returns. */
  reached?(file: SourceFile, path: string, bytes: number): void;
  /** It is whole, matches its checksum, and stays at `path`. */
  verified?(file: SourceFile, path: string, fromCache: boolean): void;
}

const partialPath = (folder: string, file: SourceFile): string => join(folder, `${file.name}.partial`);

/** What is in neither the user's cache nor `folder`, where earlier attempts left theirs. */
export async function missingBytes({ source, files, folder, access }: Download): Promise<number> {
  let total = 0;
  for (const file of files) {
    if (await cachedCopy(access.cacheFolder, source, file)) continue;
    const found = (await fileSize(join(folder, file.name))) ?? (await fileSize(partialPath(folder, file))) ?? 0;
    total += file.bytes - found;
  }
  return total;
}

function hashFor({ version, bytes }: SourceFile): Hash {
  return version.startsWith("git:") ? createHash("sha1").update(`blob ${bytes}\0`) : createHash("sha256");
}

const checksumOf = ({ version }: SourceFile): string => version.slice(version.indexOf(":") + 1);

/** Appends what `path` lacks, and returns the whole file's checksum. */
async function complete(
  from: (offset: number) => AsyncIterable<Uint8Array>,
  file: SourceFile,
  path: string,
  listener: DownloadListener,
): Promise<string> {
  const handle = await open(path, "a");
  try {
    let { size } = await handle.stat();
    listener.reached?.(file, path, size);
    const hash = await feedHash(hashFor(file), path);
    const appendRest = async (): Promise<void> => {
      for await (const chunk of from(size)) {
        await handle.appendFile(chunk);
        hash.update(chunk);
        size += chunk.length;
        listener.received(chunk.length);
        listener.reached?.(file, path, size);
      }
    };
    await withRetries(appendRest, {
      position: () => size,
      retrying: (message) => listener.retrying(`Download of ${file.name}: ${message}`),
    });
    await handle.sync();
    return hash.digest("hex");
  } catch (error) {
    if (toFailure(error).code === "disk_full") {
      await handle.truncate(Math.max(0, (await handle.stat()).size - RELIEF_BYTES));
    }
    throw error;
  } finally {
    await handle.close();
  }
}

/**
 * Downloads `files` into `folder`, but for those that are sound in the user's cache.
 * A file gets its name only once verified; until then it can be resumed.
 */
export async function downloadFiles(job: Download, listener: DownloadListener): Promise<void> {
  const { source, folder, access } = job;
  const failed = new AbortController();
  const signal = job.signal ? AbortSignal.any([job.signal, failed.signal]) : failed.signal;
  const repository = new HubRepository((parseHubName(source.name) as HubName).repository, access, signal);

  async function download(file: SourceFile): Promise<void> {
    signal.throwIfAborted();
    const path = join(folder, file.name);
    if ((await fileSize(path)) === file.bytes) return listener.verified?.(file, path, false);
    const cached = await cachedCopy(access.cacheFolder, source, file);
    if (cached) {
      if ((await hashFile(cached, hashFor(file))) === checksumOf(file)) return listener.verified?.(file, cached, true);
      listener.retrying(`${file.name} is damaged in the Hugging Face cache, so it is downloaded again.`);
    }
    const partial = partialPath(folder, file);
    await mkdir(dirname(path), { recursive: true });
    const from = (offset: number): AsyncIterable<Uint8Array> =>
      repository.stream(source.commit, file.name, offset, file.bytes);
    const checksum = await complete(from, file, partial, listener);
    if (checksum !== checksumOf(file)) {
      await rm(partial);
      throw new PaddockError(
        "hub_unavailable",
        `${file.name} arrived damaged: its checksum is ${checksum}, and the hub lists ${checksumOf(file)}. ` +
          `Check any proxy or mirror in between, then try again.`,
      );
    }
    await rename(partial, path);
    listener.verified?.(file, path, false);
  }

  await pLimit(PARALLEL_FILES).map(job.files, (file) => download(file).catch((error) => failed.abort(error)));
  signal.throwIfAborted();
}
