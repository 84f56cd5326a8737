import { createReadStream } from "node:fs";
import { Readable } from "node:stream";
import Papa from "papaparse";
import { invalid, rootCause, systemCode } from "../../errors/errors.js";
import type { Tally } from "../../server/arena/ratings/tally.js";
import { wordOf } from "../csv-header.js";
import { type Columns, findColumns, VoteCounter } from "./counter.js";

/** The header must be in the first piece. */
const PIECE_CHARS = 256 << 10;
/** Few enough rows to stay in the processor's cache. */
const PARSED_CHARS = 32 << 10;
/** Rows that hold both conversations reach a few hundred kilobytes. An unclosed quote has no end. */
const MAX_ROW_CHARS = 8 << 20;

interface VotesFile {
  /** One list, unless a voter column was named. */
  byVoter: Tally[][];
  notes: string[];
}

/** A file's text in large pieces, with every kind of line end as \n. */
async function* textOf(path: string): AsyncGenerator<string, void> {
  const decoder = new TextDecoder("utf-8", { fatal: true });
  let text = "";
  for await (const bytes of createReadStream(path, { highWaterMark: PIECE_CHARS })) {
    text += decoder.decode(bytes as Buffer, { stream: true });
    if (text.length < PIECE_CHARS) continue;
    // A last \r may be half of a line end.
    const end = text.endsWith("\r") ? -1 : text.length;
    yield text.slice(0, end).replace(/\r\n?/g, "\n");
    text = text.slice(end);
  }
  yield (text + decoder.decode()).replace(/\r\n?/g, "\n");
}

function countRows(pieces: AsyncIterable<string>, columns: Columns, counter: VoteCounter): Promise<void> {
  let row = 0;
  let unfinishedChars = 0;
  async function* bounded(): AsyncGenerator<string> {
    for await (const piece of pieces) {
      for (let at = 0; at < piece.length;) {
        // The parser starts an unfinished row again each time, so a long one is fed in growing steps.
        const part = piece.slice(at, (at += Math.max(PARSED_CHARS, unfinishedChars)));
        if ((unfinishedChars += part.length) > MAX_ROW_CHARS) {
          throw new Error(`row ${row + 1} is longer than ${MAX_ROW_CHARS} characters. Close its quotes, or shorten it`);
        }
        yield part;
      }
    }
  }
  return new Promise((resolve, reject) => {
    Papa.parse<string[]>(Readable.from(bounded(), { highWaterMark: 1 }), {
      delimiter: columns.delimiter,
      newline: "\n",
      complete: () => resolve(),
      error: reject,
      chunk({ data, errors }) {
        if (data.length > 0) unfinishedChars = 0;
        for (const [index, cells] of data.entries()) {
          if (++row <= columns.headerRow) continue;
          try {
            if (errors.some((error) => error.row === index)) {
              throw new Error("has a quote that is not closed. Close it");
            }
            counter.add(cells);
          } catch (error) {
            throw invalid(`row ${row} ${rootCause(error)}`);
          }
        }
      },
    });
  });
}

/** Counts a CSV file of votes in one pass. Memory grows with the pairs of models, not with the rows. */
export async function readVotesFile(path: string, voterHeading?: string): Promise<VotesFile> {
  const rest = textOf(path);
  try {
    const start = (await rest.next()).value as string;
    const columns = findColumns(start);
    const voterColumn = voterHeading === undefined ? -1 : columns.headings.indexOf(wordOf(voterHeading));
    if (voterHeading !== undefined && voterColumn < 0) throw new Error(`it has no column named ${voterHeading}`);
    const counter = new VoteCounter(columns, voterColumn);
    async function* whole(): AsyncGenerator<string> {
      yield start;
      yield* rest;
    }
    await countRows(whole(), columns, counter);
    const [byVoter, notes] = [counter.byVoter(), counter.notes()];
    if (byVoter.length === 0) throw new Error(["it holds no votes", ...notes].join(". ").replace(/\.$/, ""));
    return { byVoter, notes };
  } catch (error) {
    const isBinary = systemCode(error) === "ERR_ENCODING_INVALID_ENCODED_DATA";
    const cause = isBinary ? `it is not UTF-8 text. Save it as "CSV UTF-8"` : rootCause(error);
    throw invalid(`Cannot read the votes in ${path}: ${cause}.`);
  } finally {
    await rest.return();
  }
}
