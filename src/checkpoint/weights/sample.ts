import { FLOAT_BYTES, spanOf, type StoredTensor } from "./stored-tensor.js";
import { zipDataOffset } from "./zip.js";

const SAMPLE_BYTES = 4096;

/** The start, the middle and the end, where added tokens are. */
async function sampleOf(tensor: StoredTensor): Promise<Buffer> {
  const { reader, file, zipEntry } = tensor;
  const bytes = spanOf(tensor) * (FLOAT_BYTES.get(tensor.dtype) ?? 0);
  const length = Math.min(bytes, SAMPLE_BYTES);
  const start = tensor.offset + (zipEntry === undefined ? 0 : await zipDataOffset(tensor, zipEntry));
  const offsets = [0, Math.floor((bytes - length) / 2), bytes - length];
  return Buffer.concat(await Promise.all(offsets.map((offset) => reader.read(file, start + offset, length))));
}

/** By a few samples, so that an inspection can tell. */
export async function looksEqual(a: StoredTensor, b: StoredTensor): Promise<boolean> {
  const layoutOf = ({ dtype, shape, strides }: StoredTensor): string => JSON.stringify([dtype, shape, strides]);
  return layoutOf(a) === layoutOf(b) && (await sampleOf(a)).equals(await sampleOf(b));
}
