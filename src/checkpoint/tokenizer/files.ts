import type { SourceReader } from "../../hub/reader.js";
import { unsupported } from "../../hub/refusals.js";
import { readBytes, readJson, readText } from "../../hub/text-files.js";
import { byteLevelScheme } from "./byte-level.js";
import { type Definition, definitionSchema, framingOf, vocabularySchema } from "./definition.js";
import { RWKV_FILE, rwkvScheme } from "./rwkv.js";
import type { Scheme } from "./scheme.js";
import { schemeFromModelFile, SENTENCEPIECE_FILES } from "./sentencepiece-file.js";
import { pieceBpeFromDefinition, unigramFromDefinition } from "./sentencepiece.js";
import type { TokenizerSettings } from "./settings.js";
import { wordPieceFromDefinition, wordPieceFromList } from "./wordpiece.js";

/** The largest in use, XLM-R's, has 5 MB. */
const MAX_MODEL_FILE_BYTES = 20e6;

async function fromDefinition(reader: SourceReader, definition: Definition): Promise<Scheme> {
  const { model } = definition;
  // Early files do not say which they are.
  const type =
    model.type ?? (Array.isArray(model.vocab) ? "Unigram" : model.continuing_subword_prefix ? "WordPiece" : "BPE");
  if (type === "Unigram") return unigramFromDefinition(definition);
  if (type === "WordPiece") return wordPieceFromDefinition(definition);
  if (type !== "BPE") {
    throw unsupported(
      `The tokenizer is a ${type}, and the engine has BPE, WordPiece and Unigram. Choose another model.`,
    );
  }
  if (model.byte_fallback) return pieceBpeFromDefinition(definition);
  return byteLevelScheme(definition, model.merges.length > 0 ? "" : await readText(reader, "merges.txt"));
}

async function readOwnScheme(reader: SourceReader, settings: TokenizerSettings): Promise<Scheme | undefined> {
  const definition = await readJson(reader, "tokenizer.json", definitionSchema);
  if (definition) {
    return {
      ...(await fromDefinition(reader, definition)),
      added: definition.added_tokens,
      framing: framingOf(definition),
    };
  }
  const modelFile = SENTENCEPIECE_FILES.find((name) => reader.sizes.has(name));
  if (modelFile) {
    return schemeFromModelFile(
      modelFile,
      (await readBytes(reader, modelFile, MAX_MODEL_FILE_BYTES)) as Buffer,
      settings,
    );
  }
  const vocab = await readJson(reader, "vocab.json", vocabularySchema);
  if (vocab) {
    const gpt2 = { type: "ByteLevel", add_prefix_space: settings.config.add_prefix_space ?? false };
    return fromDefinition(reader, definitionSchema.parse({ model: { vocab }, pre_tokenizer: gpt2 }));
  }
  const rwkvFile = [...reader.sizes.keys()].find((name) => RWKV_FILE.test(name));
  if (rwkvFile) return rwkvScheme(rwkvFile, (await readText(reader, rwkvFile)) as string, settings);
  const list = await readText(reader, "vocab.txt");
  return list === undefined ? undefined : wordPieceFromList(list, settings);
}

/** The files choose the tokenizer, never the architecture. An adapter's come before its base's. */
export async function readScheme(reader: SourceReader, settings: TokenizerSettings): Promise<Scheme> {
  const scheme =
    (await readOwnScheme(reader, settings)) ?? (reader.base && (await readOwnScheme(reader.base, settings)));
  if (scheme) return scheme;
  throw unsupported(
    `${reader.name} has no tokenizer.json or vocab.json, nor a tokenizer.model or vocab.txt. Save the tokenizer beside the weights, then resubmit.`,
  );
}
