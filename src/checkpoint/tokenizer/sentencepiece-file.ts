import { PbfReader } from "pbf";
import { corrupt, rootCause, unsupported } from "../../errors/errors.js";
import { pieceBpeScheme, type SpacePrefix, unigramScheme } from "./sentencepiece.js";
import type { TokenizerSettings } from "./settings.js";
import { type Scheme, TOKEN_TYPES, type VocabularyPiece } from "./token-list.js";

export const SENTENCEPIECE_FILES = ["tokenizer.model", "spiece.model", "sentencepiece.bpe.model"];
/** Four times the largest in use. An empty piece takes two bytes of the file, and a hundred of memory. */
const MAX_PIECES = 2 ** 20;
const ALGORITHMS = { unigram: 1, bpe: 2 };

/** The fields of sentencepiece_model.proto that matter here, with its defaults. */
class ModelFile {
  pieces: VocabularyPiece[] = [];
  algorithm = ALGORITHMS.unigram;
  spaceIsSuffix = false;
  byteFallback = false;
  bosId = 1;
  eosId = 2;
  characterMap: Uint8Array = new Uint8Array();
  addsPrefix = true;
  squeezesSpaces = true;
}

function readPiece(field: number, piece: VocabularyPiece, pbf: PbfReader): void {
  // Not readString, which drops a byte-order mark.
  if (field === 1) piece.text = Buffer.from(pbf.readBytes()).toString();
  else if (field === 2) piece.score = pbf.readFloat();
  else if (field === 3) piece.type = pbf.readVarint();
}

function readTrainer(field: number, model: ModelFile, pbf: PbfReader): void {
  if (field === 3) model.algorithm = pbf.readVarint();
  else if (field === 24) model.spaceIsSuffix = pbf.readBoolean();
  else if (field === 35) model.byteFallback = pbf.readBoolean();
  else if (field === 41) model.bosId = pbf.readVarint(true);
  else if (field === 42) model.eosId = pbf.readVarint(true);
}

function readNormalizer(field: number, model: ModelFile, pbf: PbfReader): void {
  if (field === 2) model.characterMap = pbf.readBytes();
  else if (field === 3) model.addsPrefix = pbf.readBoolean();
  else if (field === 4) model.squeezesSpaces = pbf.readBoolean();
}

function readModel(field: number, model: ModelFile, pbf: PbfReader): void {
  const reader = [readTrainer, readNormalizer][field - 2];
  if (field !== 1 && !reader) return;
  const end = pbf.readVarint() + pbf.pos;
  if (end > pbf.length) throw new Error("it ends too soon");
  if (model.pieces.length > MAX_PIECES) throw new Error(`it has more than ${MAX_PIECES} pieces`);
  if (reader) pbf.readFields(reader, model, end);
  else model.pieces.push(pbf.readFields(readPiece, { id: model.pieces.length, text: "", score: 0 }, end));
}

function parse(file: string, bytes: Buffer): ModelFile {
  try {
    const model = new PbfReader(bytes).readFields(readModel, new ModelFile());
    if (model.pieces.length === 0) throw new Error("it has no pieces");
    return model;
  } catch (error) {
    throw corrupt(`${file} is not a SentencePiece model (${rootCause(error)}), and there is no tokenizer.json`);
  }
}

/** XLM-R's ids are the file's, but for its own four at the start and a mask at the end. */
function fairseqOrder(pieces: VocabularyPiece[]): VocabularyPiece[] {
  const control = (text: string): Omit<VocabularyPiece, "id"> => ({ text, type: TOKEN_TYPES.control });
  const all = [...["<s>", "<pad>", "</s>", "<unk>"].map(control), ...pieces.slice(3), control("<mask>")];
  return all.map((piece, id) => ({ ...piece, id }));
}

export function schemeFromModelFile(file: string, bytes: Buffer, { config }: TokenizerSettings): Scheme {
  const model = parse(file, bytes);
  const { pieces, algorithm } = model;
  const rewritesText = model.squeezesSpaces || model.characterMap.length > 0;
  if (model.spaceIsSuffix || (algorithm !== ALGORITHMS.unigram && (algorithm !== ALGORITHMS.bpe || rewritesText))) {
    throw unsupported(
      `${file} is neither Unigram nor a BPE that leaves its text as it is, so the engine cannot run it. Choose another model.`,
    );
  }
  const hasPrefix = model.addsPrefix && config.add_prefix_space !== false;
  const prefix: SpacePrefix = hasPrefix ? (config.legacy === false ? "first" : "every") : "never";
  const names = {
    bos: pieces[model.bosId]?.text,
    eos: pieces[model.eosId]?.text,
    unknown: pieces.find(({ type }) => type === TOKEN_TYPES.unknown)?.text,
  };
  if (algorithm === ALGORITHMS.unigram) {
    const ordered = file === "sentencepiece.bpe.model" ? fairseqOrder(pieces) : pieces;
    return { ...unigramScheme(ordered, { ...model, prefix }), ...names };
  }
  const framing = {
    first: (config.add_bos_token ?? true) ? (config.bos_token ?? names.bos) : undefined,
    last: config.add_eos_token ? (config.eos_token ?? names.eos) : undefined,
  };
  return { ...pieceBpeScheme(pieces, prefix), ...names, framing };
}
