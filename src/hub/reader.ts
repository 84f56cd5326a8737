import { open } from "node:fs/promises";
import { join } from "node:path";
import { PaddockError } from "../errors/errors.js";
import { type HubName, parseHubName } from "./name.js";
import { type HubAccess, HubRepository } from "./repository.js";
import { folderOf, type Source } from "./source.js";

export interface SourceReader {
  /** For messages. */
  name: string;
  sizes: ReadonlyMap<string, number>;
  base?: SourceReader;
  /** For descriptions and headers, wherever they are now. Returns exactly `length` bytes or throws. */
  read(file: string, offset: number, length: number): Promise<Buffer>;
  /** Resolves once the first `bytes` of a file can be given to `readInto`. */
  arrived(file: string, bytes: number): Promise<void>;
  /** For weights. Fills `target` or throws. */
  readInto(file: string, offset: number, target: Uint8Array): Promise<void>;
}

export const sizesOf = ({ files }: Source): Map<string, number> =>
  new Map(files.map((file) => [file.name, file.bytes]));

export function requireFilled(file: string, bytesRead: number, target: Uint8Array): void {
  if (bytesRead === target.length) return;
  throw new PaddockError("corrupt_model", `${file} shrank while it was read. Submit it again.`);
}

async function readFileInto(path: string, offset: number, target: Uint8Array): Promise<void> {
  const handle = await open(path);
  try {
    requireFilled(path, (await handle.read(target, 0, target.length, offset)).bytesRead, target);
  } finally {
    await handle.close();
  }
}

/** Reads `source` where it lies, by ranges. */
export function sourceReader(source: Source, access: HubAccess): SourceReader {
  const readInto: SourceReader["readInto"] = async (file, offset, target) => {
    if (source.kind === "folder") return readFileInto(join(folderOf(source), file), offset, target);
    const repository = new HubRepository((parseHubName(source.name) as HubName).repository, access);
    target.set(await repository.read(source.commit, file, offset, target.length));
  };
  return {
    name: source.name,
    sizes: sizesOf(source),
    base: source.base && sourceReader(source.base, access),
    arrived: () => Promise.resolve(),
    readInto,
    async read(file, offset, length) {
      const buffer = Buffer.allocUnsafe(length);
      await readInto(file, offset, buffer);
      return buffer;
    },
  };
}
