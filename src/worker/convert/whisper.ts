import { writeFile } from "node:fs/promises";
import { storedBytes, TENSOR_TYPES } from "../../checkpoint/gguf-types.js";
import { elementCount, type StoredTensor } from "../../checkpoint/weights/stored-tensor.js";
import { int32s } from "../../checkpoint/whisper/format.js";
import { type WhisperPlan, whisperTypeOf } from "../../checkpoint/whisper/plan.js";
import { quantize } from "../llama/tensor-math.js";
import type { Conversion } from "./convert.js";
import { arrivalOf, bytesOf, TensorReader } from "./tensor-reader.js";

const BLOCK_ROWS = 1024;

type WhisperConversion = Required<Omit<Conversion, "plan" | "threads">> & { plan: WhisperPlan };

async function* piecesOf({ plan, quantization, withLock, onWritten }: WhisperConversion): AsyncGenerator<Uint8Array> {
  const reader = new TensorReader();
  yield plan.headerFor(quantization);
  for (const tensor of plan.tensors) {
    const { name, shape } = tensor;
    const [stored, type] = [tensor.parts[0] as StoredTensor, whisperTypeOf(tensor, quantization)];
    yield int32s(shape.length, name.length, TENSOR_TYPES[type].id, ...shape.toReversed());
    yield Buffer.from(name);
    await arrivalOf(stored);
    const [total, columns] = [elementCount(shape), elementCount(shape.slice(1))];
    const block = stored.strides ? total : BLOCK_ROWS * columns;
    for (let start = 0; start < total; start += block) {
      const data = new Float32Array(Math.min(block, total - start));
      const bytes = type === "F32" ? bytesOf(data) : new Uint8Array(storedBytes(type, data.length));
      await withLock(async () => {
        await reader.read(stored, start, data);
        if (type !== "F32") await quantize({ type: "F32", rows: data.length / columns, columns, data }, type, bytes);
      });
      yield bytes;
      onWritten(bytes.length);
    }
  }
}

export function convertWhisper(conversion: WhisperConversion): Promise<void> {
  return writeFile(conversion.outputPath, piecesOf(conversion), { flush: true });
}
