import { closeSync, openSync, readSync, statSync } from "node:fs";
import { basename, dirname } from "node:path";
import { storedBytes, type TensorType } from "../../checkpoint/gguf-types.js";
import { type GgufHeader, readGgufHeader } from "../../checkpoint/gguf/header.js";
import { sourceReader } from "../../hub/reader.js";
import type { HubAccess } from "../../hub/repository.js";
import { bindBase } from "./api.js";

type Table = GgufHeader["tensors"][number];

/** The input vectors of a pair of texts, or undefined for a single text. */
export type PairInput = (tokens: readonly number[]) => Float32Array | undefined;

const WIDENERS: Partial<Record<TensorType, string>> = { F16: "ggml_fp16_to_fp32_row", BF16: "ggml_bf16_to_fp32_row" };

function rowReader(path: string, { dtype, shape, offset }: Table): (rows: readonly number[]) => Float32Array {
  const width = shape.at(-1) as number;
  const name = WIDENERS[dtype] ?? `dequantize_row_${dtype.toLowerCase().replace("_k", "_K")}`;
  const widen =
    dtype === "F32"
      ? undefined
      : bindBase<(from: Uint8Array, to: Float32Array, count: number) => void>(`void ${name}(void *, float *, int64_t)`);
  return (rows) => {
    const [rowBytes, file] = [storedBytes(dtype, width), openSync(path, "r")];
    const stored = new Uint8Array(rows.length * rowBytes);
    try {
      rows.forEach((row, index) => readSync(file, stored, index * rowBytes, rowBytes, offset + row * rowBytes));
    } finally {
      closeSync(file);
    }
    const values = widen ? new Float32Array(rows.length * width) : new Float32Array(stored.buffer);
    widen?.(stored, values, values.length);
    return values;
  };
}

/**
 * libllama gives every token the first segment's embedding, which spoils a BERT cross-encoder's scores. So a pair goes in
 * as vectors, with the difference between the two segments' embeddings added to the second text's.
 */
export async function pairInputOf(path: string, separator: number): Promise<PairInput | undefined> {
  const files = [{ name: basename(path), bytes: statSync(path).size, version: "" }];
  const { tensors } = await readGgufHeader(
    sourceReader({ kind: "folder", name: dirname(path), files }, {} as HubAccess),
    basename(path),
  );
  const [words, segments] = ["token_embd", "token_types"].map((name) =>
    tensors.find((tensor) => tensor.name === `${name}.weight`),
  );
  if (!words || segments?.shape.length !== 2 || segments.shape[0] === 1) return undefined;
  const [readWords, both] = [rowReader(path, words), rowReader(path, segments)([0, 1])];
  const width = both.length / 2;
  return (tokens) => {
    const second = tokens.indexOf(separator) + 1;
    if (second === 0 || second === tokens.length) return undefined;
    return readWords(tokens).map((value, index) =>
      index < second * width
        ? value
        : value + (both[width + (index % width)] as number) - (both[index % width] as number),
    );
  };
}
