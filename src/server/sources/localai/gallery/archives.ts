import { createReadStream, createWriteStream } from "node:fs";
import { mkdir, rename, rm, stat } from "node:fs/promises";
import { basename, dirname, join, relative } from "node:path";
import { type Duplex, PassThrough, pipeline as chain, type Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { promisify } from "node:util";
import { createGunzip } from "node:zlib";
import { extract } from "tar-stream";
import unbzip2 from "unbzip2-stream";
import yauzl, { type Entry, type Options, type ZipFile } from "yauzl";
import { PaddockError, toFailure } from "../../../../errors/errors.js";
import { LIMITS } from "../../../../input/limits.js";
import { pathIn } from "../folder/paths.js";

const ALWAYS_ALLOWED_BYTES = 64 << 20;

export const isArchive = (name: string): boolean => /\.(zip|tar|tgz|gz|bz2)$/i.test(name);

interface Member {
  name: string;
  content: Readable;
}

const isLink = (name: string): Error =>
  new Error(`${name.slice(0, 200)} is a link or a device, which could lead anywhere`);

const tooMany = (): Error => new Error(`it holds more than ${LIMITS.archiveEntries} files`);

async function* zipMembers(path: string): AsyncGenerator<Member> {
  const zip = await promisify<string, Options, ZipFile>(yauzl.open)(path, { lazyEntries: true, autoClose: false });
  const next = (): Promise<Entry | undefined> =>
    new Promise((resolve, reject) => {
      zip.removeAllListeners().once("entry", resolve).once("end", resolve).once("error", reject).readEntry();
    });
  try {
    if (zip.entryCount > LIMITS.archiveEntries) throw tooMany();
    for (let entry; (entry = await next());) {
      if (((entry.externalFileAttributes >>> 16) & 0o170000) === 0o120000) throw isLink(entry.fileName);
      if (entry.fileName.endsWith("/")) continue;
      yield { name: entry.fileName, content: await promisify<Entry, Readable>(zip.openReadStream.bind(zip))(entry) };
    }
  } finally {
    zip.close();
  }
}

async function* streamedMembers(path: string): AsyncGenerator<Member> {
  const steps = /gz$/i.test(path) ? [createGunzip()] : /bz2$/i.test(path) ? [unbzip2()] : [];
  const isTar = /\.(tgz|tar(\.\w+)?)$/i.test(path);
  const [tar, plain] = [extract(), new PassThrough()];
  const last = isTar ? tar : plain;
  chain([createReadStream(path), ...steps, last] as Duplex[], (error) => error && last.destroy(error));
  if (!isTar) yield { name: basename(path).replace(/\.\w+$/, ""), content: plain };
  for await (const entry of isTar ? tar : []) {
    const { name, type } = entry.header;
    if (type === "file") yield { name, content: entry as unknown as Readable };
    else if (type === "directory") entry.resume();
    else throw isLink(name);
  }
}

/** Unpacks beside the archive, all or nothing, and returns the new files. `allow` may refuse each by its path. */
export async function unpack(
  path: string,
  signal: AbortSignal,
  allow: (path: string) => Promise<void>,
): Promise<string[]> {
  const folder = dirname(path);
  const staging = join(folder, `.${basename(path)}.unpacked`);
  const maxBytes = Math.max(ALWAYS_ALLOWED_BYTES, LIMITS.archiveExpansion * (await stat(path)).size);
  const names = new Set<string>();
  let [bytes, count] = [0, 0];
  async function* counted(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
    for await (const chunk of chunks) {
      if ((bytes += chunk.length) > maxBytes) {
        throw new Error(`it holds more than ${LIMITS.archiveExpansion} times its own size`);
      }
      yield chunk;
    }
  }
  try {
    for await (const { name, content } of /\.zip$/i.test(path) ? zipMembers(path) : streamedMembers(path)) {
      if (++count > LIMITS.archiveEntries) throw tooMany();
      const target = pathIn(staging, name);
      await allow(join(folder, relative(staging, target)));
      await mkdir(dirname(target), { recursive: true });
      await pipeline(counted(content), createWriteStream(target), { signal });
      names.add(relative(staging, target));
    }
    for (const name of names) {
      await mkdir(dirname(join(folder, name)), { recursive: true });
      await rename(join(staging, name), join(folder, name));
    }
    return [...names].map((name) => join(folder, name));
  } catch (error) {
    const { code, message } = toFailure(error);
    if (code === "disk_full" || code === "cancelled") throw error;
    const cause = message.replace(/\. (Move the file|Put the file|Give it as).*|\.$/, "");
    throw new PaddockError(
      "download_failed",
      `${basename(path)} was not unpacked: ${cause}. Tell whoever keeps the gallery.`,
    );
  } finally {
    await rm(staging, { recursive: true, force: true });
  }
}
