import {
  GGUF_ALIGNMENT,
  type GgufMetadata,
  type GgufValue,
  storedBytes,
  TENSOR_TYPES,
  type TensorType,
  VALUE_TYPE_IDS,
} from "../../checkpoint/gguf-types.js";
import { elementCount } from "../../checkpoint/weights/stored-tensor.js";

const VERSION = 3;

export interface TensorEntry {
  name: string;
  /** In PyTorch's order. */
  shape: readonly number[];
  type: TensorType;
}

/** Not bitwise, which would go negative past 2 GiB. */
const aligned = (offset: number): number => Math.ceil(offset / GGUF_ALIGNMENT) * GGUF_ALIGNMENT;

class ByteWriter {
  private buffer = Buffer.alloc(1 << 16);
  private length = 0;

  u32(value: number): void {
    this.append(4, (at) => this.buffer.writeUInt32LE(value, at));
  }

  u64(value: number): void {
    this.append(8, (at) => this.buffer.writeBigUInt64LE(BigInt(value), at));
  }

  string(value: string): void {
    const bytes = Buffer.byteLength(value);
    this.u64(bytes);
    this.append(bytes, (at) => this.buffer.write(value, at));
  }

  value(entry: GgufValue): void {
    switch (entry.type) {
      case "encoded":
        return this.bytes(entry.bytes);
      case "u8[]":
        this.arrayOf("u8", entry.value.length);
        return this.bytes(entry.value);
      case "i32[]":
        this.arrayOf("i32", entry.value.length);
        return this.bytes(new Uint8Array(Int32Array.from(entry.value).buffer));
      case "f32[]":
        this.arrayOf("f32", entry.value.length);
        return this.bytes(new Uint8Array(Float32Array.from(entry.value).buffer));
      case "string[]":
        this.arrayOf("string", entry.value.length);
        return entry.value.forEach((item) => this.string(item));
    }
    const { type, value } = entry;
    this.u32(VALUE_TYPE_IDS[type]);
    if (type === "string") this.string(value);
    else if (type === "bool") this.append(1, (at) => this.buffer.writeUInt8(Number(value), at));
    else if (type === "f32") this.append(4, (at) => this.buffer.writeFloatLE(value, at));
    else this.u32(value);
  }

  finish(): Buffer {
    return this.buffer.subarray(0, this.length);
  }

  private arrayOf(type: keyof typeof VALUE_TYPE_IDS, length: number): void {
    this.u32(VALUE_TYPE_IDS.array);
    this.u32(VALUE_TYPE_IDS[type]);
    this.u64(length);
  }

  private bytes(bytes: Uint8Array): void {
    this.append(bytes.length, (at) => this.buffer.set(bytes, at));
  }

  private append(bytes: number, write: (at: number) => void): void {
    if (this.length + bytes > this.buffer.length) this.buffer = Buffer.concat([this.buffer], 2 * (this.length + bytes));
    write(this.length);
    this.length += bytes;
  }
}

/** Encodes a GGUF's header, and says where in the file each tensor's data goes. */
export function layOutGguf<Tensor extends TensorEntry>(
  metadata: GgufMetadata,
  tensors: readonly Tensor[],
): { header: Buffer; placed: (Tensor & { fileOffset: number })[]; fileBytes: number } {
  const writer = new ByteWriter();
  writer.u32(Buffer.from("GGUF").readUInt32LE());
  writer.u32(VERSION);
  writer.u64(tensors.length);
  writer.u64(Object.keys(metadata).length);
  for (const [key, value] of Object.entries(metadata)) {
    writer.string(key);
    writer.value(value);
  }
  let dataBytes = 0;
  const offsets = tensors.map((tensor) => {
    const offset = dataBytes;
    writer.string(tensor.name);
    writer.u32(tensor.shape.length);
    for (const size of tensor.shape.toReversed()) writer.u64(size);
    writer.u32(TENSOR_TYPES[tensor.type].id);
    writer.u64(offset);
    dataBytes = aligned(offset + storedBytes(tensor.type, elementCount(tensor.shape)));
    return { tensor, offset };
  });
  const header = writer.finish();
  const dataStart = aligned(header.length);
  const placed = offsets.map(({ tensor, offset }) => ({ ...tensor, fileOffset: dataStart + offset }));
  return { header, placed, fileBytes: dataStart + dataBytes };
}
