import { corrupt, unsupported } from "../../errors/errors.js";
import type { GgufMetadata } from "../gguf-types.js";
import type { AddedToken, TokenizerSettings } from "./settings.js";

/** How SentencePiece spells one. */
export const SPACE = "▁";
/** The same in GGUF and SentencePiece. */
export const TOKEN_TYPES = { normal: 1, unknown: 2, control: 3, userDefined: 4, unused: 5, byte: 6 } as const;

export interface VocabularyPiece {
  id: number;
  /** As the source spells it, and as the GGUF does if that differs. */
  text: string;
  stored?: string;
  type?: number;
  score?: number;
}

/** The special tokens that go around every text. */
export interface Framing {
  first?: string;
  last?: string;
}

/** A base vocabulary and its way of splitting text, whichever files they came from. */
export interface Scheme {
  /** libllama's names for them. */
  model: "gpt2" | "llama" | "bert" | "t5" | "rwkv";
  preTokenizer?: string;
  pieces: VocabularyPiece[];
  metadata: GgufMetadata;
  added?: AddedToken[];
  framing?: Framing;
  /** For a config that does not name them. */
  bos?: string;
  eos?: string;
  unknown?: string;
  needsNfc?: boolean;
  notes?: string[];
}

/** From a vocabulary of ids by spelling. */
export function piecesOf(vocabulary: object): VocabularyPiece[] {
  return Object.entries(vocabulary).map(([text, id]: [string, unknown]) => {
    if (typeof id === "number" && Number.isInteger(id) && id >= 0) return { id, text };
    throw corrupt(`The token ${JSON.stringify(text)} has no valid id`);
  });
}

/** Unigram would otherwise pick a placeholder whose spelling is in the text. */
const NEVER_CHOSEN = -1e9;

export interface TokenList {
  /** One unique string for each row of the embedding. */
  tokens: string[];
  types: number[];
  scores: number[];
  /** By the source's spelling. */
  ids: ReadonlyMap<string, number>;
  /** Added tokens that swallow the white space on that side. */
  stripping: Record<"left" | "right", number[]>;
  /** Tokens whose id has no row. */
  dropped: string[];
  /** Special tokens. */
  hidden: string[];
}

type Entry = VocabularyPiece & Partial<Pick<AddedToken, "lstrip" | "rstrip">>;

/** Later added tokens replace earlier ones with the same id. */
function mergeById(scheme: Scheme, settings: TokenizerSettings): Map<number, Entry> {
  const byId = new Map<number, Entry>(scheme.pieces.map((piece) => [piece.id, piece]));
  // RWKV's configs call a blank line special, which would hide it.
  if (scheme.model === "rwkv") return byId;
  const baseIds = new Map(scheme.pieces.map(({ text, id }) => [text, id]));
  const added = [...settings.listed, ...(scheme.added ?? []), ...settings.configured];
  for (const { content, special, lstrip, rstrip, ...token } of added) {
    if (content.includes("\0")) {
      throw unsupported(
        `The added token ${JSON.stringify(content)} holds a NUL, which a GGUF cannot express. Remove it.`,
      );
    }
    // As in the tokenizers library, a spelling that the base vocabulary already has keeps its id there.
    const id = baseIds.get(content) ?? token.id;
    const type = special ? TOKEN_TYPES.control : TOKEN_TYPES.userDefined;
    byId.set(id, { id, text: content, type, score: byId.get(id)?.score, lstrip, rstrip });
  }
  const special = new Set(settings.special);
  for (const [id, entry] of byId) {
    if (special.has(entry.text)) byId.set(id, { ...entry, stored: undefined, type: TOKEN_TYPES.control });
    // The engine looks for these in the text as it is, before spaces are marked.
    else if (entry.type === TOKEN_TYPES.userDefined && (scheme.model === "llama" || scheme.model === "t5")) {
      byId.set(id, { ...entry, stored: entry.text.replaceAll(SPACE, " ") });
    }
  }
  return byId;
}

export function buildTokenList(scheme: Scheme, settings: TokenizerSettings, rows: number): TokenList {
  const byId = mergeById(scheme, settings);
  const spellings = new Set([...byId.values()].map(({ text, stored = text }) => stored));
  const used = new Set<string>();
  const ids = new Map<string, number>();
  const entries = Array.from({ length: rows }, (_, id): Entry => {
    const entry = byId.get(id);
    const spelling = entry?.stored ?? entry?.text;
    if (entry && spelling && !used.has(spelling)) {
      used.add(spelling);
      ids.set(entry.text, id);
      return entry;
    }
    // Two equal strings abort the loader, so a repeat becomes a placeholder like any gap. No text holds the byte FF.
    let text = `${scheme.model === "rwkv" ? "\\xff" : ""}[PAD${id}]`;
    while (spellings.has(text)) text += "_";
    return { id, text, type: TOKEN_TYPES.unused, score: NEVER_CHOSEN };
  });

  const dropped = [...byId.values()].filter(({ id }) => id >= rows).map(({ text }) => text);
  const hidden = entries.filter(({ type }) => type === TOKEN_TYPES.control).map(({ text }) => text);
  const idsWith = (flag: "lstrip" | "rstrip"): number[] => entries.filter((entry) => entry[flag]).map(({ id }) => id);
  return {
    tokens: entries.map(({ text, stored = text }) => stored),
    types: entries.map(({ type = TOKEN_TYPES.normal }) => type),
    scores: entries.map(({ score = 0 }) => score),
    stripping: { left: idsWith("lstrip"), right: idsWith("rstrip") },
    ids,
    dropped,
    hidden,
  };
}
