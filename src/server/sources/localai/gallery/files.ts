import { rename } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { z } from "zod";
import { digestOf, hashFile } from "../../../../blobs/digest.js";
import { PaddockError } from "../../../../errors/errors.js";
import { fileSize, requireDiskSpace } from "../../../../host/disk.js";
import { transfer } from "../../../../hub/transfer.js";
import { shownUri } from "../../../../input/secrets.js";
import { validate } from "../../../../input/validation.js";
import type { RemoteFile } from "../folder/config-schema.js";
import { pathIn, requireTarget } from "../folder/paths.js";
import { parseYaml } from "../folder/yaml.js";
import { isArchive, unpack } from "./archives.js";
import { openUri, type Reach, readUri } from "./remote.js";
import { ollamaModelOf } from "./uri.js";

interface FolderDownload extends Reach {
  folder: string;
  onProgress?: (doneBytes: number, totalBytes: number | undefined) => void;
  /** Files that an install wrote, and may write over. Anyone else's are set aside. */
  ours?: ReadonlySet<string>;
}

const manifestSchema = z.object({
  layers: z.array(z.object({ mediaType: z.string(), digest: z.string().regex(/^sha256:[0-9a-f]{64}$/) })),
});
/** Two installs, or an install and a first request, may want one file. */
const running = new Map<string, Promise<unknown>>();

/** An Ollama model's weights are the layer that its manifest names. */
async function direct(file: RemoteFile, reach: Reach): Promise<RemoteFile> {
  const model = ollamaModelOf(file.uri);
  if (!model) return file;
  const [manifest] = parseYaml(await readUri(`${model.base}/manifests/${model.tag}`, reach), file.uri);
  const { layers } = validate(manifestSchema, manifest?.value, `manifest of ${file.uri}`);
  const layer = layers.find(({ mediaType }) => mediaType === "application/vnd.ollama.image.model");
  if (!layer) throw new PaddockError("source_not_found", `${file.uri} holds no weights. Name another model.`);
  const sha256 = file.sha256 || layer.digest.slice("sha256:".length);
  return { ...file, uri: `${model.base}/blobs/${layer.digest}`, sha256 };
}

/** Returns where the file that was there has gone. */
export async function makeWay(path: string, ours?: FolderDownload["ours"]): Promise<string | undefined> {
  if (ours?.has(path) || (await fileSize(path)) === undefined) return undefined;
  const aside = `${path}.${Date.now()}.replaced`;
  await rename(path, aside);
  return aside;
}

async function download(given: RemoteFile, path: string, fetching: FolderDownload): Promise<string[]> {
  const isHere = (await fileSize(path)) !== undefined && (!given.sha256 || (await hashFile(path)) === given.sha256);
  if (isHere) return [];
  await requireTarget(fetching.folder, path);
  const file = await direct(given, fetching);
  const partial = join(dirname(path), `.${basename(path)}.${digestOf([file.uri, file.sha256]).slice(0, 8)}.partial`);
  const mismatch = (found: string): PaddockError =>
    new PaddockError(
      "download_failed",
      `${file.filename} from ${shownUri(file.uri)} has the SHA-256 ${found}, and ${file.sha256} was expected. Check the gallery's entry, and any proxy in between.`,
    );
  await transfer({
    partial,
    async open(offset, validator) {
      const opened = await openUri(file.uri, fetching, offset, validator);
      await requireDiskSpace(dirname(path), (opened.totalBytes ?? offset) - offset);
      return opened;
    },
    checksum: file.sha256 ? { expected: file.sha256, mismatch } : undefined,
    onProgress: ({ bytes, added, totalBytes }) => void (added > 0 && fetching.onProgress?.(bytes, totalBytes)),
  });
  await makeWay(path, fetching.ours);
  await rename(partial, path);
  return [path];
}

/** Downloads, verifies and unpacks, and returns what it wrote. It goes on from where an earlier attempt stopped. */
export async function fetchFile(file: RemoteFile, fetching: FolderDownload): Promise<string[]> {
  const path = pathIn(fetching.folder, file.filename);
  while (running.has(path)) await running.get(path)?.catch(() => undefined);
  const work = download(file, path, fetching).then(async (written) => [
    ...written,
    ...(isArchive(path) ? await unpack(path, fetching, (each) => makeWay(each, fetching.ours)) : []),
  ]);
  running.set(path, work);
  return work.finally(() => running.delete(path));
}
