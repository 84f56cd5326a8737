import { z } from "zod";
import { validate } from "../../input/validation.js";
import { bool } from "../gguf-types.js";
import { type Definition, normalizersOf, preTokenizersOf, unknownPreTokenizer } from "./definition.js";
import type { TokenizerSettings } from "./settings.js";
import { piecesOf, type Scheme, SPACE, TOKEN_TYPES, type VocabularyPiece } from "./token-list.js";

const SPECIAL = /^\[(PAD|UNK|CLS|SEP|MASK)\]$/;
const rulesSchema = z.object({
  lowercase: z.boolean(),
  strip_accents: z.boolean().nullish(),
  handle_chinese_chars: z.literal(true, "the engine always splits Chinese characters"),
  prefix: z.literal("##", "the engine knows only this mark of a continuation"),
});

/** WordPiece marks a piece that continues a word; libllama marks one that begins it. */
function wordPieceScheme(pieces: VocabularyPiece[], rules: unknown, unknown = "[UNK]"): Scheme {
  const { lowercase, strip_accents } = validate(rulesSchema, rules, "WordPiece settings", "unsupported_model");
  return {
    model: "bert",
    pieces: pieces.map((piece) =>
      SPECIAL.test(piece.text)
        ? { ...piece, type: TOKEN_TYPES.control }
        : { ...piece, stored: /^##./su.test(piece.text) ? piece.text.slice(2) : SPACE + piece.text },
    ),
    unknown,
    metadata: {
      "tokenizer.ggml.normalizer.lowercase": bool(lowercase),
      "tokenizer.ggml.normalizer.strip_accents": bool(strip_accents ?? lowercase),
    },
  };
}

export function wordPieceFromDefinition(definition: Definition): Scheme {
  const { vocab, continuing_subword_prefix: prefix, unk_token } = definition.model;
  const splits = preTokenizersOf(definition).map(({ type }) => type);
  if (splits.join() !== "BertPreTokenizer") throw unknownPreTokenizer(splits.join(", "));
  const [normalizer] = normalizersOf(definition, ({ type }) => type === "BertNormalizer");
  return wordPieceScheme(piecesOf(vocab), { ...normalizer, prefix }, unk_token ?? undefined);
}

/** From vocab.txt, which has a piece on each line. */
export function wordPieceFromList(list: string, { config }: TokenizerSettings): Scheme {
  const lines = list.replace(/\r?\n$/, "").split(/\r?\n/);
  const pieces = lines.map((text, id) => ({ id, text }));
  return wordPieceScheme(pieces, {
    lowercase: config.do_lower_case ?? true,
    strip_accents: config.strip_accents,
    handle_chinese_chars: config.tokenize_chinese_chars ?? true,
    prefix: "##",
  });
}
