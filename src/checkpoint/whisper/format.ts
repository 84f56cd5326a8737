// whisper.cpp's file, which is older than GGUF: sizes, mel filters, tokens, then each tensor after its own header.
import { open } from "node:fs/promises";
import { z } from "zod";
import { corrupt, unsupported } from "../../errors/errors.js";
import { readJson, type SourceReader } from "../../hub/reader.js";
import { dimension, gelu, headCount, layerCount, only } from "../architectures/settings.js";

export const GGML_MAGIC = 0x67676d6c;
export const AUDIO_POSITIONS = 1500;
/** English alone, 99 languages, and 100. */
export const VOCABULARY_SIZES = [51_864, 51_865, 51_866];

export const int32s = (...values: number[]): Buffer => Buffer.from(Int32Array.from(values).buffer);

/** Undefined for any other file, such as a language model of the same age. */
export async function whisperHeaderOf(path: string): Promise<{ isEnglishOnly: boolean } | undefined> {
  const [handle, values] = [await open(path), new Int32Array(3)];
  await handle.read(values, 0, values.byteLength, 0).finally(() => handle.close());
  const [magic, tokens = 0, positions] = values;
  const isWhisper = magic === GGML_MAGIC && VOCABULARY_SIZES.includes(tokens) && positions === AUDIO_POSITIONS;
  return isWhisper ? { isEnglishOnly: tokens === VOCABULARY_SIZES[0] } : undefined;
}

const SAMPLE_RATE = 16_000;
/** Of a Fourier transform over 400 samples. */
export const FREQUENCY_BINS = 201;
/** Slaney's scale is linear up to here, and logarithmic above. */
const KNEE = { hertz: 1000, mels: 15 };
const LOG_STEP = Math.log(6.4) / 27;

const hertzOf = (mels: number): number =>
  mels < KNEE.mels ? (mels * KNEE.hertz) / KNEE.mels : KNEE.hertz * Math.exp(LOG_STEP * (mels - KNEE.mels));

/** Triangles of equal area, a row for each band. Newer checkpoints do not store them. */
export function melFilters(bands: number): Float32Array {
  const topMels = KNEE.mels + Math.log(SAMPLE_RATE / 2 / KNEE.hertz) / LOG_STEP;
  const corner = (index: number): number => hertzOf((topMels * index) / (bands + 1));
  return Float32Array.from({ length: bands * FREQUENCY_BINS }, (_, index) => {
    const band = Math.floor(index / FREQUENCY_BINS);
    const hertz = ((index % FREQUENCY_BINS) * SAMPLE_RATE) / 2 / (FREQUENCY_BINS - 1);
    const [low, middle, high] = [corner(band), corner(band + 1), corner(band + 2)];
    const height = Math.min((hertz - low) / (middle - low), (high - hertz) / (high - middle));
    return (Math.max(0, height) * 2) / (high - low);
  });
}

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

export const whisperConfigSchema = z.object({
  vocab_size: z.literal(VOCABULARY_SIZES, "whisper.cpp runs only OpenAI's vocabularies"),
  max_source_positions: z.literal(AUDIO_POSITIONS, "whisper.cpp hears only windows of 30 seconds"),
  max_target_positions: dimension,
  d_model: dimension.multipleOf(32),
  encoder_attention_heads: headCount,
  decoder_attention_heads: headCount,
  encoder_layers: layerCount,
  decoder_layers: layerCount,
  num_mel_bins: z.literal([80, 128]),
  activation_function: gelu,
  scale_embedding: only(false, "whisper.cpp does not scale embeddings"),
});
export type WhisperConfig = z.infer<typeof whisperConfigSchema>;

export function fileHeader(config: WhisperConfig, fileType: number, tokens: readonly Buffer[]): Buffer {
  return Buffer.concat([
    int32s(GGML_MAGIC, config.vocab_size),
    int32s(AUDIO_POSITIONS, config.d_model, config.encoder_attention_heads, config.encoder_layers),
    int32s(config.max_target_positions, config.d_model, config.decoder_attention_heads, config.decoder_layers),
    int32s(config.num_mel_bins, fileType, config.num_mel_bins, FREQUENCY_BINS),
    Buffer.from(melFilters(config.num_mel_bins).buffer),
    int32s(tokens.length),
    ...tokens.flatMap((token) => [int32s(token.length), token]),
  ]);
}
