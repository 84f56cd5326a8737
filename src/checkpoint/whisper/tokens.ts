import { z } from "zod";
import type { SourceReader } from "../../hub/reader.js";
import { corrupt, unsupported } from "../../hub/refusals.js";
import { readJson } from "../../hub/text-files.js";

const vocabularySchema = z.record(z.string(), z.int());

const isPrintable = (byte: number): boolean => (byte > 32 && byte < 127) || (byte > 160 && byte !== 173);
const BYTES = Array.from({ length: 256 }, (_, byte) => byte);
/** GPT-2 spells the bytes that do not print with the characters from U+0100 on. */
const UNPRINTABLE = BYTES.filter((byte) => !isPrintable(byte));

/** The bytes of each token of text, by id. whisper.cpp supplies the special tokens itself. */
export async function readTokens(reader: SourceReader): Promise<Buffer[]> {
  const tokenizerSchema = z.object({ model: z.object({ vocab: vocabularySchema }) });
  const vocabulary =
    (await readJson(reader, "vocab.json", vocabularySchema)) ??
    (await readJson(reader, "tokenizer.json", tokenizerSchema))?.model.vocab;
  if (!vocabulary) {
    throw unsupported(`${reader.name} has no vocab.json or tokenizer.json. Copy one from its base model.`);
  }
  return Object.entries(vocabulary)
    .filter(([token]) => token !== "<|endoftext|>")
    .sort(([, a], [, b]) => a - b)
    .map(([token, id], index) => {
      if (id !== index) throw corrupt(`The tokenizer has no token ${index}`);
      return Buffer.from([...token].map((each) => UNPRINTABLE[each.charCodeAt(0) - 256] ?? each.charCodeAt(0)));
    });
}
