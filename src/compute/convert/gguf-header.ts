import {
  type GgufMetadata,
  type GgufValue,
  storedBytes,
  TENSOR_TYPES,
  type TensorType,
} from "../../common/checkpoint/gguf-types.js";
import { elementCount } from "../../common/checkpoint/safetensors.js";

const VERSION = 3;
const ALIGNMENT = 32;
const VALUE_TYPE_IDS = { u32: 4, i32: 5, f32: 6, bool: 7, string: 8, array: 9 } as const;

export interface TensorEntry {
  name: string;
  /** In PyTorch's order. */
  shape: readonly number[];
  type: TensorType;
}

/** Not bitwise, which would go negative past 2 GiB. */
const aligned = (offset: number): number => Math.ceil(offset / ALIGNMENT) * ALIGNMENT;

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

  value({ type, value }: GgufValue): void {
    if (type === "string[]" || type === "i32[]") {
      this.u32(VALUE_TYPE_IDS.array);
      this.u32(type === "i32[]" ? VALUE_TYPE_IDS.i32 : VALUE_TYPE_IDS.string);
      this.u64(value.length);
      for (const item of value) {
        if (typeof item === "string") this.string(item);
        else this.append(4, (at) => this.buffer.writeInt32LE(item, at));
      }
      return;
    }
    this.u32(VALUE_TYPE_IDS[type]);
    if (type === "string") this.string(value);
    else if (type === "bool") this.append(1, (at) => this.buffer.writeUInt8(Number(value), at));
    else if (type === "f32") this.append(4, (at) => this.buffer.writeFloatLE(value, at));
    else this.u32(value);
  }

  finish(): Buffer {
    return this.buffer.subarray(0, this.length);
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
