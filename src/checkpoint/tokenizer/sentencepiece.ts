// SentencePiece's two algorithms, BPE and Unigram, from tokenizer.json or from its own model file.
import { z } from "zod";
import { unsupported } from "../../errors/errors.js";
import { boundedArray, validate } from "../../input/validation.js";
import { bool, type GgufMetadata, PADDOCK_KEYS, text } from "../gguf-types.js";
import type { Definition, Step } from "./definition.js";
import { MAX_TOKENS, noMerges, normalizersOf, preTokenizersOf, unknownPreTokenizer } from "./definition.js";
import { piecesOf, type Scheme, SPACE, TOKEN_TYPES, type VocabularyPiece } from "./token-list.js";

const BYTE_TOKEN = /^<0x[0-9A-F]{2}>$/;

/** When a text gets a space in front. libllama knows only "every": each stretch between added tokens, even after a space. */
export type SpacePrefix = "never" | "first" | "always" | "every";

function prefixMetadata(prefix: SpacePrefix): GgufMetadata {
  return {
    "tokenizer.ggml.add_space_prefix": bool(prefix === "every"),
    ...(prefix === "first" || prefix === "always" ? { [PADDOCK_KEYS.spacePrefix]: text(prefix) } : {}),
  };
}

const typedBytes = (pieces: VocabularyPiece[]): VocabularyPiece[] =>
  pieces.map((piece) => (BYTE_TOKEN.test(piece.text) ? { ...piece, type: TOKEN_TYPES.byte } : piece));

/** libllama aborts on a character that it can spell neither whole nor in bytes. */
function requireBytes(pieces: VocabularyPiece[]): void {
  const texts = new Set(pieces.map((piece) => piece.text));
  for (let byte = 0; byte < 256; byte++) {
    const token = `<0x${byte.toString(16).toUpperCase().padStart(2, "0")}>`;
    if (texts.has(token) || (byte < 128 && texts.has(String.fromCharCode(byte)))) continue;
    throw unsupported(
      `The tokenizer lacks the byte token ${token}, which the engine needs for rare characters. Choose another model.`,
    );
  }
}

export function pieceBpeScheme(pieces: VocabularyPiece[], prefix: SpacePrefix): Scheme {
  requireBytes(pieces);
  return { model: "llama", pieces: typedBytes(pieces), metadata: prefixMetadata(prefix) };
}

export interface UnigramSettings {
  prefix: SpacePrefix;
  squeezesSpaces: boolean;
  byteFallback: boolean;
  characterMap: Uint8Array;
}

export function unigramScheme(pieces: VocabularyPiece[], settings: UnigramSettings): Scheme {
  const { prefix, squeezesSpaces, byteFallback, characterMap } = settings;
  const hasMap = characterMap.length > 0;
  if (byteFallback) {
    if (hasMap || squeezesSpaces || prefix !== "never") {
      throw unsupported(
        "The engine cannot run a Unigram tokenizer that both falls back to bytes and rewrites its text. Choose another model.",
      );
    }
    requireBytes(pieces);
  }
  return {
    model: "t5",
    pieces: byteFallback ? typedBytes(pieces) : pieces,
    metadata: {
      // Squeezing would take paddock's own space away again.
      ...prefixMetadata(squeezesSpaces && prefix !== "never" ? "every" : prefix),
      "tokenizer.ggml.remove_extra_whitespaces": bool(squeezesSpaces),
      ...(hasMap ? { "tokenizer.ggml.precompiled_charsmap": { type: "u8[]", value: characterMap } } : {}),
      ...(byteFallback ? { [PADDOCK_KEYS.byteFallback]: bool(true) } : {}),
    },
  };
}

const patternOf = (step: Step): string => JSON.stringify(step.pattern);
const marksSpaces = (step: Step): boolean =>
  step.type === "Replace" && patternOf(step) === '{"String":" "}' && step.content === SPACE;
const squeezes = (step: Step): boolean => step.type === "Replace" && patternOf(step) === '{"Regex":" {2,}"}';
const isMetaspace = (step: Step): boolean => step.type === "Metaspace" && step.replacement === SPACE;

function unknownSplits(definition: Definition): Error {
  const steps = preTokenizersOf(definition).map((step) => JSON.stringify(step));
  return unknownPreTokenizer(steps.join(", "));
}

function prefixOf(metaspace: Step | undefined): SpacePrefix {
  if (!metaspace || metaspace.add_prefix_space === false) return "never";
  const scheme = z.enum(["never", "first", "always"]).default("always");
  return validate(scheme, metaspace.prepend_scheme, "prepend_scheme in tokenizer.json", "unsupported_model");
}

/** The engine merges by score, and ignores a list of merges. So a token scores by the first merge that makes it. */
export function pieceBpeFromDefinition(definition: Definition): Scheme {
  const { merges, vocab } = definition.model;
  const normalizers = normalizersOf(
    definition,
    (step) => marksSpaces(step) || (step.type === "Prepend" && step.prepend === SPACE),
  );
  const isMarked = normalizers.some(marksSpaces);
  // Gemma splits at spaces once there are none left.
  const [metaspace, ...rest] = preTokenizersOf(definition).filter(
    (step) => !(isMarked && step.type === "Split" && patternOf(step) === '{"String":" "}'),
  );
  if (rest.length > 0 || (metaspace ? !isMetaspace(metaspace) : !isMarked)) throw unknownSplits(definition);
  if (merges.length === 0) throw noMerges();
  const ranks = new Map<string, number>();
  for (const [rank, merge] of merges.entries()) {
    const made = typeof merge === "string" ? merge.replace(" ", "") : merge.join("");
    if (!ranks.has(made)) ranks.set(made, rank);
  }
  const pieces = piecesOf(vocab).map((piece) => ({ ...piece, score: -(ranks.get(piece.text) ?? merges.length) }));
  const prefix = normalizers.some(({ type }) => type === "Prepend") ? "every" : prefixOf(metaspace);
  const splitsRuns = metaspace && metaspace.split !== false && ranks.has(SPACE + SPACE);
  return {
    ...pieceBpeScheme(pieces, prefix),
    notes: splitsRuns
      ? ["tokenizer.json splits a run of spaces, and the engine merges one, as SentencePiece does."]
      : [],
  };
}

const scoredSchema = boundedArray(z.tuple([z.string(), z.number()]), 0, MAX_TOKENS);

export function unigramFromDefinition(definition: Definition): Scheme {
  const { vocab, unk_id, byte_fallback } = definition.model;
  const normalizers = normalizersOf(definition, (step) => squeezes(step) || /^(Precompiled|Strip)$/.test(step.type));
  const splits = preTokenizersOf(definition);
  const [metaspace, ...rest] = splits.filter(({ type }) => type !== "WhitespaceSplit");
  if (!metaspace || !isMetaspace(metaspace) || rest.length > 0) throw unknownSplits(definition);
  const map = normalizers.find(({ type }) => type === "Precompiled")?.precompiled_charsmap;
  const scored = validate(scoredSchema, vocab, "vocabulary in tokenizer.json", "corrupt_model");
  const pieces = scored.map(([text, score], id) => ({ id, text, score }));
  const scheme = unigramScheme(pieces, {
    prefix: prefixOf(metaspace),
    squeezesSpaces: splits.length > 1 || normalizers.some(squeezes),
    byteFallback: byte_fallback,
    characterMap: Buffer.from(typeof map === "string" ? map : "", "base64"),
  });
  return { ...scheme, unknown: scored[unk_id ?? -1]?.[0] };
}
