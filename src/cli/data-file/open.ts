import { createReadStream } from "node:fs";
import { pipeline, type Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import { rootCause, systemCode } from "../../errors/errors.js";

/** A table's header must be in the first piece. */
const PIECE_CHARS = 256 << 10;
const PARQUET_MARK = "PAR1";
/** As an answer that was copied from a chat has it. */
const FENCED = /^```\w*\n([^]*\n)```\s*$/;
/** Rows that hold both conversations reach a few hundred kilobytes. An unclosed quote has no end. */
export const MAX_ROW_CHARS = 8 << 20;

export interface TextFile {
  kind: "text";
  start: string;
  /** All of it, `start` included, with every kind of line end as \n. */
  pieces: AsyncIterable<string>;
}
export type DataFile = TextFile | { kind: "parquet"; path: string };

async function* startingWith<T>(first: T, rest: AsyncIterable<T>): AsyncGenerator<T, void> {
  yield first;
  yield* rest;
}

async function* textOf(bytes: AsyncIterable<Buffer>): AsyncGenerator<string, void> {
  const decoder = new TextDecoder("utf-8", { fatal: true });
  let text = "";
  for await (const piece of bytes) {
    text += decoder.decode(piece, { stream: true });
    if (text.length < PIECE_CHARS) continue;
    // A last \r may be half of a line end.
    const end = text.endsWith("\r") ? -1 : text.length;
    yield text.slice(0, end).replace(/\r\n?/g, "\n");
    text = text.slice(end);
  }
  yield (text + decoder.decode()).replace(/\r\n?/g, "\n");
}

/** Opens the file once, so that it may be a pipe. An error's message is the end of a sentence that names the file. */
export async function withDataFile<T>(path: string, read: (file: DataFile) => Promise<T>): Promise<T> {
  const stored = createReadStream(path, { highWaterMark: PIECE_CHARS });
  const stream: Readable = /\.gz$/i.test(path) ? pipeline(stored, createGunzip(), () => undefined) : stored;
  try {
    const bytes = stream[Symbol.asyncIterator]() as AsyncIterableIterator<Buffer>;
    const first = ((await bytes.next()).value as Buffer | undefined) ?? Buffer.alloc(0);
    if (first.toString("latin1", 0, PARQUET_MARK.length) === PARQUET_MARK) return await read({ kind: "parquet", path });
    const rest = textOf(startingWith(first, bytes));
    const start = ((await rest.next()).value as string).replace(FENCED, "\n$1");
    return await read({ kind: "text", start, pieces: startingWith(start, rest) });
  } catch (error) {
    const isBinary = systemCode(error) === "ERR_ENCODING_INVALID_ENCODED_DATA";
    const cause = isBinary ? `it is not UTF-8 text. Save it as UTF-8, or a sheet as "CSV UTF-8"` : rootCause(error);
    // eslint-disable-next-line preserve-caught-error -- With a cause, rootCause would skip this message.
    throw new Error(cause.replace(/\.$/, ""));
  } finally {
    stream.destroy();
  }
}

export async function* linesOf({ pieces }: TextFile): AsyncGenerator<string, void> {
  let [unfinished, count] = ["", 0];
  for await (const piece of pieces) {
    const lines = piece.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop() as string;
    count += lines.length;
    yield* lines;
    if (unfinished.length > MAX_ROW_CHARS) {
      throw new Error(`line ${count + 1} is longer than ${MAX_ROW_CHARS} characters. Shorten it`);
    }
  }
  yield unfinished;
}

export async function wholeText({ pieces }: TextFile, maxChars: number, remedy: string): Promise<string> {
  let text = "";
  for await (const piece of pieces) {
    if ((text += piece).length > maxChars) throw new Error(`it is longer than ${maxChars} characters. ${remedy}`);
  }
  return text;
}
