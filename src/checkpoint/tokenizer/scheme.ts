import { corrupt } from "../../hub/refusals.js";
import type { GgufMetadata } from "../gguf-types.js";
import type { AddedToken } from "./settings.js";

/** The same in GGUF and SentencePiece. */
export const TOKEN_TYPES = { normal: 1, unknown: 2, control: 3, userDefined: 4, unused: 5, byte: 6 } as const;

export interface Piece {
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
  pieces: Piece[];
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
export function piecesOf(vocabulary: object): Piece[] {
  return Object.entries(vocabulary).map(([text, id]: [string, unknown]) => {
    if (typeof id === "number" && Number.isInteger(id) && id >= 0) return { id, text };
    throw corrupt(`The token ${JSON.stringify(text)} has no valid id`);
  });
}
