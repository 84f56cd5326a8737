// Files that survive a power cut. On macOS, Node's sync is F_FULLFSYNC, which empties the drive's cache too.
import { randomUUID } from "node:crypto";
import { link, mkdir, open, readdir, rename, rm, stat } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { systemCode } from "../errors/errors.js";
import { PRIVATE_FILE } from "./private.js";

const IS_WINDOWS = process.platform === "win32";
/** Some file systems cannot flush a folder, and one that may be written need not be readable. */
const CANNOT_FLUSH_FOLDER = ["EINVAL", "ENOTSUP", "EACCES"];

async function sync(path: string): Promise<void> {
  const handle = await open(path, IS_WINDOWS ? "r+" : "r");
  await handle.sync().finally(() => handle.close());
}

/** Flushes the names in a folder, and not what they hold. */
export async function flushNames(folder: string): Promise<void> {
  if (IS_WINDOWS) return;
  await sync(folder).catch((error: unknown) => {
    if (!CANNOT_FLUSH_FOLDER.includes(systemCode(error) ?? "")) throw error;
  });
}

/** Flushes a file, or a folder and all that is below it. */
export async function flush(path: string): Promise<void> {
  if (!(await stat(path)).isDirectory()) return sync(path);
  for (const name of await readdir(path)) await flush(join(path, name));
  await flushNames(path);
}

/** Makes a folder and those above it, if they are missing. */
export async function makeFolder(folder: string, mode?: number): Promise<void> {
  const first = await mkdir(folder, { recursive: true, mode });
  for (let made = resolve(folder); first && made.length >= resolve(first).length; made = dirname(made)) {
    await flushNames(dirname(made));
  }
}

/** A rename of a file or a folder. After a power cut, `to` is never there in part, and once this resolves it is there. */
export async function moveDurably(from: string, to: string): Promise<void> {
  await flush(from);
  await rename(from, to);
  await flushNames(dirname(to));
}

/** Gives a file a second name as durably. False if that name is taken, even by another process at this moment. */
export async function linkDurably(from: string, to: string): Promise<boolean> {
  await flush(from);
  try {
    await link(from, to);
  } catch (error) {
    if (systemCode(error) === "EEXIST") return false;
    // Some file systems have no links.
    await rename(from, to);
  }
  await flushNames(dirname(to));
  return true;
}

/** `path` appears only once `write` has filled a file beside it, which `write` is given empty and private. */
export async function writeDurably(path: string, write: (partial: string) => Promise<unknown>): Promise<void> {
  const partial = join(dirname(path), `.${randomUUID()}.partial`);
  await (await open(partial, "wx", PRIVATE_FILE)).close();
  try {
    await write(partial);
    await moveDurably(partial, path);
  } finally {
    await rm(partial, { force: true });
  }
}
