import { createHash } from "node:crypto";
import { mkdir, open, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import pLimit from "p-limit";
import { hashFile } from "../digest.js";
import { fileSize } from "../disk.js";
import { PaddockError, toFailure } from "../errors.js";
import { type HubAccess, HubRepository } from "./repository.js";
import type { Source, SourceFile } from "./source.js";

const PARALLEL_FILES = 4;
/** Tries in a row that bring no new byte. One that advances starts the count again. */
const MAX_FRUITLESS_TRIES = 3;
const FIRST_RETRY_MS = 100;
/** Given back when the disk fills, so that the failure itself can be stored. */
const RELIEF_BYTES = 8 << 20;

export interface DownloadListener {
  received(bytes: number): void;
  retrying(message: string): void;
}

const partialPath = (folder: string, file: SourceFile): string => join(folder, `${file.name}.partial`);

/** How much of `files` earlier attempts left in `folder`. */
export async function downloadedBytes(files: readonly SourceFile[], folder: string): Promise<number> {
  let total = 0;
  for (const file of files) {
    total += (await fileSize(join(folder, file.name))) ?? (await fileSize(partialPath(folder, file))) ?? 0;
  }
  return total;
}

async function verify(path: string, file: SourceFile): Promise<void> {
  const actual = file.version.startsWith("git:")
    ? `git:${await hashFile(path, createHash("sha1").update(`blob ${file.bytes}\0`))}`
    : `sha256:${await hashFile(path)}`;
  if (actual === file.version) return;
  await rm(path);
  throw new PaddockError(
    "hub_unavailable",
    `${file.name} arrived damaged: its checksum is ${actual}, and the hub lists ${file.version}. ` +
      `Check any proxy or mirror in between, then try again.`,
  );
}

async function appendRest(
  from: (offset: number) => AsyncIterable<Uint8Array>,
  path: string,
  listener: DownloadListener,
): Promise<void> {
  const handle = await open(path, "a");
  try {
    for (let fruitless = 0, attempt = 1; ; attempt++) {
      const { size } = await handle.stat();
      try {
        for await (const chunk of from(size)) {
          await handle.appendFile(chunk);
          listener.received(chunk.length);
        }
        return await handle.sync();
      } catch (error) {
        const { code, message } = toFailure(error);
        const reached = (await handle.stat()).size;
        if (code === "disk_full") await handle.truncate(Math.max(0, reached - RELIEF_BYTES));
        fruitless = reached > size ? 0 : fruitless + 1;
        if (code !== "hub_unavailable" || fruitless === MAX_FRUITLESS_TRIES) throw error;
        const delayMs = FIRST_RETRY_MS * 2 ** fruitless;
        listener.retrying(`try ${attempt} stopped at byte ${reached}; resuming in ${delayMs / 1000}s. ${message}`);
        await delay(delayMs);
      }
    }
  } finally {
    await handle.close();
  }
}

/** Downloads `files` into `folder`. A file gets its name only once verified; until then it can be resumed. */
export async function downloadFiles(
  job: { source: Source & { kind: "hub" }; files: readonly SourceFile[]; folder: string; access: HubAccess },
  listener: DownloadListener,
): Promise<void> {
  const { source, folder } = job;
  await mkdir(folder, { recursive: true });
  const failed = new AbortController();
  const repository = new HubRepository(source.name, job.access, failed.signal);

  async function download(file: SourceFile): Promise<void> {
    const path = join(folder, file.name);
    if (failed.signal.aborted || (await fileSize(path)) === file.bytes) return;
    const partial = partialPath(folder, file);
    await appendRest((offset) => repository.stream(source.commit, file.name, offset, file.bytes), partial, {
      received: (bytes) => listener.received(bytes),
      retrying: (message) => listener.retrying(`Download of ${file.name}: ${message}`),
    });
    await verify(partial, file);
    await rename(partial, path);
  }

  await pLimit(PARALLEL_FILES).map(job.files, (file) => download(file).catch((error) => failed.abort(error)));
  failed.signal.throwIfAborted();
}
