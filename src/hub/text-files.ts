import prettyBytes from "pretty-bytes";
import type { z } from "zod";
import { rootCause } from "../errors/errors.js";
import { parseLenientJson } from "../input/lenient-json.js";
import type { SourceReader } from "./reader.js";
import { validate } from "../input/validation.js";
import { corrupt, unsupported } from "./refusals.js";

/** The largest tokenizer.json in use, Gemma 3's, has 33 MB. */
const MAX_TEXT_BYTES = 100e6;
/** Configs are a few kilobytes; the lenient parser that they need is slow on more. */
const MAX_CONFIG_BYTES = 2e6;

export async function readBytes(
  reader: SourceReader,
  file: string,
  maxBytes = MAX_TEXT_BYTES,
): Promise<Buffer | undefined> {
  const bytes = reader.sizes.get(file);
  if (bytes === undefined) return undefined;
  if (bytes > maxBytes) {
    throw unsupported(
      `${file} has ${prettyBytes(bytes)}; the limit is ${prettyBytes(maxBytes)}. Check that it is the right file.`,
    );
  }
  return reader.read(file, 0, bytes);
}

export async function readText(reader: SourceReader, file: string, maxBytes?: number): Promise<string | undefined> {
  const bytes = await readBytes(reader, file, maxBytes);
  return bytes && new TextDecoder().decode(bytes);
}

/** Undefined when the file does not exist. */
export async function readJson<T>(reader: SourceReader, file: string, schema: z.ZodType<T>): Promise<T | undefined> {
  // Python writes bare NaN and Infinity into configs, which only JSON5 reads.
  const lenient = /^(generation_|adapter_)?config\.json$/.test(file);
  const text = await readText(reader, file, lenient ? MAX_CONFIG_BYTES : MAX_TEXT_BYTES);
  if (text === undefined) return undefined;
  let value: unknown;
  try {
    value = lenient ? parseLenientJson(text) : JSON.parse(text);
  } catch (error) {
    throw corrupt(`${file} is not valid JSON (${rootCause(error)})`);
  }
  return validate(schema, value, file, "corrupt_model");
}
