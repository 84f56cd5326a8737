import { inSlices } from "../../host/slices.js";

/** A list or an object of more entries than this is written a few at a time. */
const ENTRIES_AT_ONCE = 100;
/** Long lists are at most this far down, as in a list of Chaiverse's snapshots. */
const MAX_DEPTH = 3;

const isPlain = (value: unknown): value is object =>
  Array.isArray(value) || (value instanceof Object && Object.getPrototypeOf(value) === Object.prototype);

function* piecesOf(value: unknown, depth: number): Generator<string> {
  if (!isPlain(value) || depth === MAX_DEPTH) {
    yield JSON.stringify(value) ?? "null";
    return;
  }
  const isList = Array.isArray(value);
  const entries = Object.entries(value).filter(([, each]) => isList || each !== undefined);
  const isLong = entries.length > ENTRIES_AT_ONCE;
  yield isList ? "[" : "{";
  for (let start = 0; start < entries.length; start += isLong ? ENTRIES_AT_ONCE : 1) {
    if (start > 0) yield ",";
    if (isLong) {
      const some = entries.slice(start, start + ENTRIES_AT_ONCE);
      yield JSON.stringify(isList ? some.map(([, each]): unknown => each) : Object.fromEntries(some)).slice(1, -1);
    } else {
      const [key, each] = entries[start] as [string, unknown];
      if (!isList) yield `${JSON.stringify(key)}:`;
      yield* piecesOf(each, depth + 1);
    }
  }
  yield isList ? "]" : "}";
}

/** The bytes of `JSON.stringify`, made without holding up other requests. */
export async function largeJson(value: object): Promise<Buffer> {
  const pieces: Buffer[] = [];
  for await (const piece of inSlices(piecesOf(value, 0))) pieces.push(Buffer.from(piece));
  return Buffer.concat(pieces);
}
