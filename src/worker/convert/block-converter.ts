import { storedBytes, type TensorType } from "../../checkpoint/gguf-types.js";
import type { MappedTensor } from "../../checkpoint/tensor-map.js";
import { elementCount, type StoredTensor } from "../../checkpoint/weights/stored-tensor.js";
import { unsupported } from "../../errors/errors.js";
import { isAllFinite, quantize, quantizesDirectly } from "../llama/tensor-math.js";
import { bytesOf, readStored, requireFinite, Scratch, TensorReader } from "./tensor-reader.js";

/** 4 MB in F32: large enough to hide the cost of a call, small enough to stay in cache. */
const BLOCK_ELEMENTS = 1 << 20;

export type TypedTensor = MappedTensor & { type: TensorType };

/** Consecutive elements of one part of a tensor, in whole rows. */
export interface TensorBlock {
  tensor: TypedTensor;
  part: MappedTensor["parts"][number];
  start: number;
  elements: number;
}

/** A vector counts as one column, so that a bias is reordered like its weight's rows. */
const columnsOf = ({ shape }: MappedTensor): number => (shape.length > 1 ? (shape.at(-1) as number) : 1);

export const partElements = ({ shape, parts }: MappedTensor): number => elementCount(shape) / parts.length;

export function blocksOf(tensor: TypedTensor, part: TensorBlock["part"]): TensorBlock[] {
  const [total, columns] = [partElements(tensor), columnsOf(tensor)];
  const isWhole = Array.isArray(part) || part.strides !== undefined || columns === 1;
  const size = isWhole ? total : columns * Math.max(1, Math.floor(BLOCK_ELEMENTS / columns));
  return Array.from({ length: Math.ceil(total / size) }, (_, index) => {
    return { tensor, part, start: index * size, elements: Math.min(size, total - index * size) };
  });
}

/** Stretches of consecutive rows that hold all of `rows`, each as [first, count]. */
function runsOf(rows: readonly number[]): [number, number][] {
  const runs: [number, number][] = [];
  for (const row of rows.toSorted((a, b) => a - b)) {
    const last = runs.at(-1);
    if (last && last[0] + last[1] === row) last[1]++;
    else runs.push([row, 1]);
  }
  return runs;
}

/** Converts one block at a time, in memory that it reuses. A result is valid until the next call. */
export class BlockConverter {
  private readonly reader = new TensorReader();
  private readonly values = new Scratch();
  private readonly run = new Scratch();
  private readonly output = new Scratch();

  async convert(block: TensorBlock): Promise<Uint8Array> {
    const { tensor, elements } = block;
    const { type } = tensor;
    const source = await this.read(block);
    if (source.type === type) return source.data;

    const columns = columnsOf(tensor);
    const stored = this.output.bytes(storedBytes(type, elements));
    await quantize({ ...source, rows: elements / columns, columns }, type, stored);
    if (await isAllFinite(type, stored)) return stored;
    throw unsupported(
      `The tensor ${tensor.name} holds values too large for ${type}. Choose another quantization, such as Q8_0 or BF16.`,
    );
  }

  /** As F32, unless the stored bytes will do. */
  private async read(block: TensorBlock): Promise<{ type: TensorType; data: Uint8Array }> {
    const { tensor, part, start, elements } = block;
    const { rowFrom, add = 0, scale = 1 } = tensor;
    const isAdjusted = add !== 0 || scale !== 1;
    const isPlain = !Array.isArray(part) && !(isAdjusted || rowFrom || part.strides || part.update);
    if (isPlain && (part.dtype === tensor.type || quantizesDirectly(part.dtype, tensor.type))) {
      const type = part.dtype as TensorType;
      const data = this.values.bytes(storedBytes(type, elements));
      await readStored(part, start, data);
      await requireFinite(part, type, data);
      return { type, data };
    }

    const values = this.values.floats(elements);
    if (Array.isArray(part)) values.set(part);
    else if (rowFrom) await this.readReordered({ ...block, part }, rowFrom, values);
    else await this.reader.read(part, start, values);
    if (isAdjusted) {
      for (let index = 0; index < elements; index++) values[index] = ((values[index] as number) + add) * scale;
    }
    return { type: "F32", data: bytesOf(values) };
  }

  private async readReordered(
    { tensor, part, start, elements }: TensorBlock & { part: StoredTensor },
    rowFrom: (row: number) => number,
    target: Float32Array,
  ): Promise<void> {
    const columns = columnsOf(tensor);
    const wanted = Array.from({ length: elements / columns }, (_, row) => rowFrom(start / columns + row));
    const placeOf = new Map(wanted.map((row, place) => [row, place]));
    const runs = part.strides ? [[0, elementCount(part.shape) / columns] as const] : runsOf(wanted);
    for (const [first, count] of runs) {
      const run = this.run.floats(count * columns);
      await this.reader.read(part, first * columns, run);
      for (let row = 0; row < count; row++) {
        const place = placeOf.get(first + row);
        if (place !== undefined) target.set(run.subarray(row * columns, (row + 1) * columns), place * columns);
      }
    }
  }
}
