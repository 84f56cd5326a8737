import { open } from "node:fs/promises";
import { join } from "node:path";
import { storedBytes, type TensorType } from "../../common/checkpoint/gguf-types.js";
import { corrupt, unsupported } from "../../common/checkpoint/refusals.js";
import { elementCount, type StoredTensor } from "../../common/checkpoint/safetensors.js";
import type { MappedTensor } from "../../common/checkpoint/tensor-map.js";
import { isAllFinite, quantizeRows, widen } from "../llama/tensor-math.js";
import { applyTransform } from "./transforms.js";

/** Consecutive elements of a tensor, in whole rows. */
export interface Block {
  tensor: MappedTensor & { type: TensorType };
  start: number;
  elements: number;
}

/** A vector counts as one column, so that a bias is reordered like its weight's rows. */
export function columnsOf({ shape }: MappedTensor): number {
  return elementCount(shape.slice(1));
}

/** Converts one block at a time in two buffers, which it reuses. A result is valid until the next call. */
export class BlockConverter {
  private buffers = [new ArrayBuffer(0), new ArrayBuffer(0)] as [ArrayBuffer, ArrayBuffer];

  constructor(private readonly folder: string) {}

  async convert({ tensor, start, elements }: Block): Promise<Uint8Array> {
    if (this.buffers[0].byteLength < 4 * elements) {
      this.buffers = [new ArrayBuffer(4 * elements), new ArrayBuffer(4 * elements)];
    }
    let [values, spare] = this.buffers.map((buffer) => new Float32Array(buffer, 0, elements)) as [
      Float32Array,
      Float32Array,
    ];
    const { data, transform, type } = tensor;
    if (Array.isArray(data)) values.set(data.slice(start, start + elements));
    else await this.read(data, start, values, spare);
    if (transform) {
      applyTransform(transform, values, columnsOf(tensor), spare);
      [values, spare] = [spare, values];
    }
    if (type === "F32") return new Uint8Array(values.buffer, 0, values.byteLength);

    const stored = new Uint8Array(spare.buffer, 0, storedBytes(type, elements));
    await quantizeRows(type, values, columnsOf(tensor), stored);
    if (await isAllFinite(type, stored)) return stored;
    throw unsupported(
      `The tensor ${tensor.name} holds values too large for ${type}. Choose another quantization, such as Q8_0 or F32.`,
    );
  }

  private async read(tensor: StoredTensor, start: number, values: Float32Array, spare: Float32Array): Promise<void> {
    const { dtype } = tensor;
    const narrow = dtype === "F16" || dtype === "BF16";
    const width = narrow ? 2 : 4;
    const bytes = new Uint8Array((narrow ? spare : values).buffer, 0, width * values.length);
    const file = await open(join(this.folder, tensor.file));
    try {
      const { bytesRead } = await file.read(bytes, 0, bytes.length, tensor.offset + width * start);
      if (bytesRead < bytes.length) throw corrupt(`${tensor.file} is truncated inside the tensor ${tensor.name}`);
    } finally {
      await file.close();
    }
    if (narrow) await widen(dtype, bytes, values);
    if (!(await isAllFinite("F32", values))) throw corrupt(`The tensor ${tensor.name} holds NaN or infinite values`);
  }
}
