import { open, readdir, stat } from "node:fs/promises";
import { isAbsolute, join } from "node:path";
import { digestOf } from "../digest.js";
import { PaddockError, rootCause } from "../errors.js";
import { type HubAccess, HubRepository } from "./repository.js";

export interface SourceFile {
  name: string;
  bytes: number;
  /** Changes when the content does: `sha256:…` or `git:…` on the hub, a path and a time in a folder. */
  version: string;
}

/** The top-level files of a repository at one commit, or of a local folder at one moment. */
export type Source =
  | { kind: "hub"; name: string; commit: string; files: SourceFile[] }
  | { kind: "folder"; name: string; files: SourceFile[] };

export interface SourceReader {
  /** For messages. */
  name: string;
  sizes: ReadonlyMap<string, number>;
  /** Returns exactly `length` bytes or throws. */
  read(file: string, offset: number, length: number): Promise<Buffer>;
}

const REPOSITORY_NAME = /^\w[\w.-]{0,95}\/\w[\w.-]{0,95}$/;
/** Weights, and what describes them. A README or a training log must not change an artifact's key. */
const MODEL_FILE =
  /^([^/\\]+\.(safetensors|gguf|model)|(pytorch|adapter)_model[^/\\]*\.bin|model\.safetensors\.index\.json|merges\.txt|chat_template\.(jinja|json)|((generation_|adapter_|tokenizer_)?config|tokenizer|vocab|added_tokens|special_tokens_map)\.json)$/;

export function isSourceName(name: string): boolean {
  return (isAbsolute(name) && !name.includes("\0")) || (REPOSITORY_NAME.test(name) && !name.includes(".."));
}

async function listFolder(folder: string): Promise<SourceFile[]> {
  try {
    const names = (await readdir(folder)).filter((name) => MODEL_FILE.test(name));
    return await Promise.all(
      names.map(async (name) => {
        const { size, mtimeMs } = await stat(join(folder, name));
        return { name, bytes: size, version: `${folder}@${mtimeMs}` };
      }),
    );
  } catch (error) {
    throw new PaddockError(
      "source_not_found",
      `Cannot read the folder ${folder} (${rootCause(error)}). Give a folder that holds config.json and the weights.`,
    );
  }
}

function modelFiles(files: SourceFile[]): SourceFile[] {
  return files.filter((file) => MODEL_FILE.test(file.name)).sort((a, b) => (a.name < b.name ? -1 : 1));
}

/** Pins `owner/name` to its current commit, or lists an absolute path. Proves that `access` may read it. */
export async function resolveSource(name: string, access: HubAccess, signal?: AbortSignal): Promise<Source> {
  if (isAbsolute(name)) return { kind: "folder", name, files: modelFiles(await listFolder(name)) };
  const { commit, files } = await new HubRepository(name, access, signal).snapshot();
  return { kind: "hub", name, commit, files: modelFiles(files) };
}

export function sourceDigest(source: Source): string {
  return digestOf(source.files);
}

/** Reads `source` from a folder: its own, or the one that it was downloaded to. */
export function folderReader(source: Source, folder: string): SourceReader {
  return {
    name: source.name,
    sizes: new Map(source.files.map((file) => [file.name, file.bytes])),
    async read(file, offset, length) {
      const handle = await open(join(folder, file));
      try {
        const buffer = Buffer.allocUnsafe(length);
        const { bytesRead } = await handle.read(buffer, 0, length, offset);
        if (bytesRead === length) return buffer;
        throw new PaddockError("corrupt_model", `${file} in ${folder} shrank while it was read. Submit it again.`);
      } finally {
        await handle.close();
      }
    },
  };
}

/** Reads `source` where it lies, by ranges. */
export function sourceReader(source: Source, access: HubAccess): SourceReader {
  const local = folderReader(source, source.name);
  if (source.kind === "folder") return local;
  const repository = new HubRepository(source.name, access);
  return { ...local, read: (file, offset, length) => repository.read(source.commit, file, offset, length) };
}
