import { corrupt, unsupported } from "../../errors/errors.js";
import { refuseLfsPointer, type SourceReader } from "../../hub/reader.js";
import type { GgufMetadata, GgufValue, TensorType } from "../gguf-types.js";
import { GGUF_ALIGNMENT, storedBytes, TENSOR_TYPES, VALUE_TYPE_IDS } from "../gguf-types.js";
import { type Cursor, parseHeader } from "../weights/cursor.js";
import { elementCount, type StoredTensor } from "../weights/stored-tensor.js";

/** The largest vocabularies take 15 MB of it. */
const MAX_HEADER_BYTES = 64e6;
/** Real files have under 100 keys, and a few thousand tensors. */
const MAX_KEYS = 10_000;
const MAX_TENSORS = 100_000;
/** Enough for a value for each layer. Longer arrays, such as the vocabulary, are only copied. */
const MAX_DECODED_ITEMS = 1024;
/** ggml's own limits. */
const MAX_AXES = 4;
const MAX_NAME_BYTES = 63;

const TYPE_NAMES = new Map(Object.entries(TENSOR_TYPES).map(([name, { id }]) => [id as number, name as TensorType]));

const readString = (cursor: Cursor): string => cursor.bytes(cursor.uint(8)).toString();

/** In the order of their ids. An array, 9, cannot hold another. */
const SCALARS: ({ width?: number; read: (cursor: Cursor) => unknown } | undefined)[] = [
  ...[1, 2, 4].flatMap((width) => [
    { width, read: (cursor: Cursor) => cursor.uint(width) },
    { width, read: (cursor: Cursor) => cursor.int(width) },
  ]),
  { width: 4, read: (cursor) => cursor.bytes(4).readFloatLE() },
  { width: 1, read: (cursor) => cursor.uint(1) !== 0 },
  { read: readString },
  undefined,
  { width: 8, read: (cursor) => cursor.uint(8) },
  { width: 8, read: (cursor) => cursor.int(8) },
  { width: 8, read: (cursor) => cursor.bytes(8).readDoubleLE() },
];

function readValue(cursor: Cursor, damaged: (problem: string) => Error): GgufValue {
  const start = cursor.position;
  const id = cursor.uint(4);
  const isArray = id === VALUE_TYPE_IDS.array;
  const scalar = SCALARS[isArray ? cursor.uint(4) : id];
  if (!scalar) throw damaged("a value of an unknown type");
  const length = isArray ? cursor.uint(8) : 1;
  let value: unknown;
  if (!isArray) value = scalar.read(cursor);
  else if (length <= MAX_DECODED_ITEMS) value = Array.from({ length }, () => scalar.read(cursor));
  else if (scalar.width) cursor.skip(length * scalar.width);
  else for (let item = 0; item < length; item++) cursor.skip(cursor.uint(8));
  return { type: "encoded", value, bytes: cursor.buffer.subarray(start, cursor.position) };
}

export interface GgufHeader {
  metadata: GgufMetadata;
  tensors: (StoredTensor & { dtype: TensorType })[];
}

function parse(cursor: Cursor, reader: SourceReader, file: string): GgufHeader {
  const damaged = (problem: string): Error => corrupt(`${file} is damaged: it has ${problem}`);
  refuseLfsPointer(cursor.buffer, file, reader.name);
  if (cursor.bytes(4).toString("latin1") !== "GGUF") throw corrupt(`${file} is not a GGUF file`);
  const version = cursor.uint(4);
  if (version !== 2 && version !== 3) {
    throw unsupported(
      `${file} has GGUF version ${version}, and the engine reads little-endian 2 and 3. Convert the model again.`,
    );
  }
  const [tensorCount, keyCount] = [cursor.uint(8), cursor.uint(8)];
  if (tensorCount > MAX_TENSORS || keyCount > MAX_KEYS) {
    throw damaged(`${tensorCount} tensors and ${keyCount} keys, against limits of ${MAX_TENSORS} and ${MAX_KEYS}`);
  }
  const readEntry = (): [string, GgufValue] => [readString(cursor), readValue(cursor, damaged)];
  const metadata = Object.fromEntries(Array.from({ length: keyCount }, readEntry));
  if (Object.keys(metadata).length < keyCount) throw damaged("a key twice");
  const alignment = metadata["general.alignment"]?.value ?? GGUF_ALIGNMENT;
  if (typeof alignment !== "number" || alignment < 1 || !Number.isInteger(Math.log2(alignment))) {
    throw damaged("an alignment that is no power of two");
  }
  const aligned = (offset: number): number => Math.ceil(offset / alignment) * alignment;

  let [nextOffset, dataBytes] = [0, 0];
  const tensors = Array.from({ length: tensorCount }, () => {
    const [name, axes] = [readString(cursor), cursor.uint(4)];
    if (Buffer.byteLength(name) > MAX_NAME_BYTES || axes > MAX_AXES) {
      throw damaged("a tensor with too long a name, or too many axes");
    }
    const shape = Array.from({ length: axes }, () => cursor.uint(8)).reverse();
    const [typeId, offset] = [cursor.uint(4), cursor.uint(8)];
    const dtype = TYPE_NAMES.get(typeId);
    if (!dtype) {
      throw unsupported(
        `${name} in ${file} has the type ${typeId}, which the engine lacks. Choose another quantization.`,
      );
    }
    if ((shape.at(-1) ?? 1) % TENSOR_TYPES[dtype].blockElements !== 0 || shape.includes(0) || offset !== nextOffset) {
      throw damaged(`a wrong shape or offset for ${name}`);
    }
    dataBytes = offset + storedBytes(dtype, elementCount(shape));
    nextOffset = aligned(dataBytes);
    return { name, reader, file, dtype, shape, offset };
  });
  const dataStart = aligned(cursor.position);
  const fileBytes = reader.sizes.get(file) ?? 0;
  if (tensorCount > 0 && dataStart + dataBytes > fileBytes) {
    throw corrupt(`${file} is truncated: it has ${fileBytes} bytes, and its header needs ${dataStart + dataBytes}`);
  }
  return { metadata, tensors: tensors.map((tensor) => ({ ...tensor, offset: dataStart + tensor.offset })) };
}

export function readGgufHeader(reader: SourceReader, file: string): Promise<GgufHeader> {
  return parseHeader({ reader, file }, MAX_HEADER_BYTES, (cursor) => parse(cursor, reader, file));
}
