import { corrupt } from "../../errors/errors.js";
import { u32 } from "../gguf-types.js";
import type { TokenizerSettings } from "./settings.js";
import { type Scheme, TOKEN_TYPES, type VocabularyPiece } from "./token-list.js";

export const RWKV_FILE = /^rwkv_vocab_\w+\.txt$/;
/** An id, a Python string or bytes literal, and its length in bytes. */
const LINE = /^(\d{1,9}) (b?)(['"])(.*)\3 (\d+)$/s;
const ESCAPE = /\\(x[0-9a-f]{2}|u[0-9a-f]{4}|U000[0-9a-f]{5}|[^])/g;
const NAMED_ESCAPES: Record<string, string> = { n: "\n", r: "\r", t: "\t" };

function unescape(literal: string): string {
  return literal.replace(ESCAPE, (_, code: string) =>
    code.length > 1 ? String.fromCodePoint(parseInt(code.slice(1), 16)) : (NAMED_ESCAPES[code] ?? code),
  );
}

/** libllama stores these tokens as ASCII with escapes. */
function escape(bytes: Buffer): string {
  return bytes
    .toString("latin1")
    .replace(/[^ -[\]-~]/g, (char) => `\\x${char.charCodeAt(0).toString(16).padStart(2, "0")}`);
}

export function rwkvScheme(file: string, list: string, { listed, configured }: TokenizerSettings): Scheme {
  const singleBytes = new Set<number | undefined>();
  const pieces = list
    .split(/\r?\n/)
    .filter(Boolean)
    .map((line, index): VocabularyPiece => {
      const [, id, isBytes, , literal = "", length] = LINE.exec(line) ?? [];
      const bytes = Buffer.from(unescape(literal), isBytes ? "latin1" : "utf8");
      if (bytes.length !== Number(length)) {
        throw corrupt(`Token ${index + 1} of ${file} is not an id, a literal and its length`);
      }
      if (bytes.length === 1) singleBytes.add(bytes[0]);
      return { id: Number(id), text: escape(bytes) };
    });
  // libllama would never finish with a text that holds another.
  if (singleBytes.size < 256) throw corrupt(`${file} lacks some of the 256 single bytes`);
  const end = escape(Buffer.from([...configured, ...listed].find(({ id }) => id === 0)?.content ?? "<s>"));
  // The chat models end a turn with a blank line.
  const blankLine = pieces.find(({ text }) => text === escape(Buffer.from("\n\n")));
  return {
    model: "rwkv",
    pieces: [{ id: 0, text: end, type: TOKEN_TYPES.control }, ...pieces],
    bos: end,
    eos: end,
    metadata: blankLine ? { "tokenizer.ggml.eot_token_id": u32(blankLine.id) } : {},
  };
}
