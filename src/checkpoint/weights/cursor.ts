import { corrupt } from "../../errors/errors.js";
import type { SourceReader } from "../../hub/reader.js";

const FIRST_READ_BYTES = 1 << 16;

class NeedsMore extends Error {
  constructor(readonly bytes: number) {
    super();
  }
}

/** Little-endian values, one after another, from the start of a file. */
export class Cursor {
  position = 0;

  constructor(readonly buffer: Buffer) {}

  /** Moves past `length` bytes, and returns where they start. */
  skip(length: number): number {
    const start = this.position;
    if (start + length > this.buffer.length) throw new NeedsMore(start + length);
    this.position += length;
    return start;
  }

  bytes(length: number): Buffer {
    return this.buffer.subarray(this.skip(length), this.position);
  }

  uint(width: number): number {
    const start = this.skip(width);
    return width === 8 ? Number(this.buffer.readBigUInt64LE(start)) : this.buffer.readUIntLE(start, width);
  }

  int(width: number): number {
    const start = this.skip(width);
    return width === 8 ? Number(this.buffer.readBigInt64LE(start)) : this.buffer.readIntLE(start, width);
  }

  line(): string {
    const end = this.buffer.indexOf("\n", this.position);
    return this.bytes((end < 0 ? this.buffer.length : end) + 1 - this.position)
      .toString()
      .trimEnd();
  }
}

/** Parses a header whose length is not written down, reading twice as much each time that it runs out. */
export async function parseHeader<T>(
  { reader, file, start = 0 }: { reader: SourceReader; file: string; start?: number },
  maxBytes: number,
  parse: (cursor: Cursor) => T,
): Promise<T> {
  const fileBytes = reader.sizes.get(file) ?? 0;
  const limit = Math.min(maxBytes, fileBytes - start);
  let buffer = Buffer.alloc(0);
  for (let needed = 0; needed <= limit;) {
    const length = Math.min(limit, Math.max(needed, FIRST_READ_BYTES, 2 * buffer.length));
    buffer = Buffer.concat([buffer, await reader.read(file, start + buffer.length, length - buffer.length)]);
    try {
      return parse(new Cursor(buffer));
    } catch (error) {
      if (!(error instanceof NeedsMore)) throw error;
      needed = error.bytes;
    }
  }
  throw corrupt(
    limit < maxBytes
      ? `${file} is truncated or damaged: it has ${fileBytes} bytes, and its header goes on past them`
      : `${file} is damaged: its header goes on past the limit of ${maxBytes} bytes`,
  );
}
