import { readdirSync } from "node:fs";
import { stat, statfs } from "node:fs/promises";
import prettyBytes from "pretty-bytes";
import { PaddockError, systemCode } from "../errors/errors.js";

/** Left free for the database and logs, so that a failure can still be recorded. */
const HEADROOM_BYTES = 16 << 20;

/** The size of a file, or undefined when it does not exist. */
export async function fileSize(path: string): Promise<number | undefined> {
  try {
    return (await stat(path)).size;
  } catch (error) {
    if (systemCode(error) === "ENOENT") return undefined;
    throw error;
  }
}

export async function freeBytes(folder: string): Promise<number> {
  const { bavail, bsize } = await statfs(folder);
  return bavail * bsize;
}

export async function requireDiskSpace(folder: string, neededBytes: number): Promise<void> {
  const free = await freeBytes(folder);
  if (neededBytes + HEADROOM_BYTES <= free) return;
  throw new PaddockError(
    "disk_full",
    `Not enough disk space in ${folder}: ${prettyBytes(neededBytes + HEADROOM_BYTES)} is needed and ` +
      `${prettyBytes(free)} is free. Free some space, tear down unused submissions or use a larger disk.`,
  );
}

/** Whether it is a folder that can be read, and holds something that is not hidden. */
export function hasVisibleFiles(folder: string): boolean {
  try {
    return readdirSync(folder).some((name) => !name.startsWith("."));
  } catch {
    return false;
  }
}
