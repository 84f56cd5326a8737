import { z } from "zod";

export const SAFETY_HEAD_FILE = "safety-head.json";
export const DEFAULT_SAFETY_BASE = "sentence-transformers/all-MiniLM-L6-v2";

/** A logistic head on a sentence embedder. This is a stored format. */
export const safetyHeadSchema = z.object({
  /** A repository at a commit, or a folder. */
  base: z.string().min(1).max(1000),
  bias: z.number(),
  weights: z.array(z.number()).min(1).max(65_536),
});
export type SafetyHead = z.infer<typeof safetyHeadSchema>;

/** At a token a character, a piece still fits BERT's 512. */
const MAX_PIECE_CHARS = 500;
const SENTENCE_END = /(?<=[.!?…]["'”’)*]?)\s+|(?<=[。！？])|\n/u;
const PIECE = new RegExp(String.raw`\S.{0,${MAX_PIECE_CHARS - 1}}(?=\s|$)|\S{${MAX_PIECE_CHARS}}`, "gsu");

/**
 * A text scores as its worst piece, since harmless sentences around a toxic one would hide it. A short text is also read
 * whole, for what no one sentence says.
 */
export function piecesOf(text: string): string[] {
  const whole = text.trim();
  const sentences = whole.split(SENTENCE_END).flatMap((sentence) => sentence.trim().match(PIECE) ?? []);
  return [...new Set(whole.length <= MAX_PIECE_CHARS ? [whole, ...sentences] : sentences)].filter(Boolean);
}
