// SentencePiece's model files.
import { basename } from "node:path/posix";
import { describeTokenizer } from "../../../src/checkpoint/tokenizer/index.js";
import { layOutGguf } from "../../../src/worker/convert/gguf-header.js";
import { readerOf, readFixture } from "../fixtures.js";
import { mutateBytes, ODD_INTEGERS, ODD_TEXTS, overwriteBytes } from "../mutations.js";

export const samples = [
  "mpt/spiece.model",
  "tokenizers/sentencepiece-file/tokenizer.model",
  "tokenizers/xlm-roberta-file/sentencepiece.bpe.model",
].map((path) => ({ kind: basename(path), bytes: readFixture(`families/${path}`) }));

const varint = (value) => (value < 128n ? [Number(value)] : [Number(value & 127n) | 128, ...varint(value >> 7n)]);
const sized = (bytes) => [...varint(BigInt(bytes.length)), ...bytes];

/** A field that is read, with any wire type. */
function field(random) {
  const wireType = random.pick([0, 0, 0, 2, 2, 5, random.below(8)]);
  const tag = varint(BigInt(8 * random.pick([1, 2, 3, 4, 24, 35, 41, 42]) + wireType));
  if (wireType === 2) return [...tag, ...sized(Buffer.from(random.pick([...ODD_TEXTS, "<s>", "<0x00>", "▁"])))];
  if (wireType === 5) return [...tag, 0, 0, random.pick([0x80, 0xc0]), random.pick([0x3f, 0x7f, 0xff])];
  return [...tag, ...varint(BigInt.asUintN(64, random.pick(ODD_INTEGERS)))];
}

export function mutate({ bytes }, random, others) {
  if (random.oneIn(3)) return mutateBytes(bytes, random, others);
  if (random.oneIn(3)) return overwriteBytes(bytes, random, [bytes.length - 300, bytes.length]);
  const message = Buffer.from([8 * (1 + random.below(3)) + 2, ...sized(random.some(3, () => field(random)).flat())]);
  return Buffer.concat(random.oneIn(3) ? [message, bytes] : [bytes, message]);
}

export async function run({ kind, bytes }) {
  const use = { rows: 600, isEncoder: kind.includes("bpe"), ends: [] };
  layOutGguf((await describeTokenizer(readerOf({ [kind]: bytes }), use)).metadata, []);
}
