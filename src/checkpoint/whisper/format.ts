// whisper.cpp's file, which is older than GGUF: sizes, mel filters, tokens, then each tensor after its own header.
import { open } from "node:fs/promises";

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
