import yauzl from "yauzl";
import { corrupt, PaddockError, rootCause } from "../../errors/errors.js";
import type { SourceReader } from "../../hub/reader.js";

/** One for each tensor. */
const MAX_ENTRIES = 100_000;
/** The directory is read from a hub, where each read is a request. */
const WINDOW_BYTES = 1 << 17;
const LOCAL_HEADER_BYTES = 30;
const LOCAL_SIGNATURE = 0x04034b50;
/** With the longest name and padding. */
export const MAX_LOCAL_HEADER_BYTES = LOCAL_HEADER_BYTES + 2 * 0xffff;

export interface ZipEntry {
  headerOffset: number;
  bytes: number;
  isCompressed: boolean;
}

class WindowedReader extends yauzl.RandomAccessReader {
  private window = { start: 0, bytes: Buffer.alloc(0) as Buffer };

  constructor(
    private readonly reader: SourceReader,
    private readonly file: string,
  ) {
    super();
  }

  override read(target: Buffer, at: number, length: number, start: number, done: (error: Error | null) => void): void {
    this.slice(start, length).then((bytes) => {
      bytes.copy(target, at);
      done(null);
    }, done);
  }

  private async slice(start: number, length: number): Promise<Buffer> {
    const fileBytes = this.reader.sizes.get(this.file) ?? 0;
    if (start + length > fileBytes) throw new Error("an entry lies past its end");
    if (start < this.window.start || start + length > this.window.start + this.window.bytes.length) {
      const windowBytes = Math.min(fileBytes - start, Math.max(length, WINDOW_BYTES));
      this.window = { start, bytes: await this.reader.read(this.file, start, windowBytes) };
    }
    return this.window.bytes.subarray(start - this.window.start, start - this.window.start + length);
  }
}

export async function readZipDirectory(reader: SourceReader, file: string): Promise<Map<string, ZipEntry>> {
  const entries = new Map<string, ZipEntry>();
  try {
    const windowed = new WindowedReader(reader, file);
    const zip = await yauzl.fromRandomAccessReaderPromise(windowed, reader.sizes.get(file) ?? 0);
    if (zip.entryCount > MAX_ENTRIES) {
      throw new Error(`it lists ${zip.entryCount} entries, and the limit is ${MAX_ENTRIES}`);
    }
    for await (const entry of zip.eachEntry()) {
      entries.set(entry.fileName, {
        headerOffset: entry.relativeOffsetOfLocalHeader,
        bytes: entry.uncompressedSize,
        isCompressed: entry.compressionMethod !== 0,
      });
    }
  } catch (error) {
    if (error instanceof PaddockError) throw error;
    throw corrupt(`${file} is a truncated or damaged zip file (${rootCause(error).slice(0, 200)})`);
  }
  return entries;
}

/** Where an entry's data starts. `fill` reads from the file. */
export async function zipDataOffset(
  { reader, file }: { reader: SourceReader; file: string },
  headerOffset: number,
  fill = async (offset: number, target: Buffer): Promise<void> =>
    target.set(await reader.read(file, offset, target.length)),
): Promise<number> {
  const header = Buffer.alloc(LOCAL_HEADER_BYTES);
  const fileBytes = reader.sizes.get(file) ?? 0;
  if (headerOffset + header.length <= fileBytes) await fill(headerOffset, header);
  const dataOffset = headerOffset + header.length + header.readUInt16LE(26) + header.readUInt16LE(28);
  if (header.readUInt32LE() === LOCAL_SIGNATURE && dataOffset <= fileBytes) return dataOffset;
  throw corrupt(`${file} is a damaged zip file: it has no entry at byte ${headerOffset}`);
}
