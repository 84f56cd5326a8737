import { z } from "zod";
import { corrupt, unsupported } from "../../errors/errors.js";
import { refuseLfsPointer, type SourceReader } from "../../hub/reader.js";
import { type Cursor, parseHeader } from "./cursor.js";
import { Global, type PickleMeaning, unpickle } from "./pickle.js";
import { spanOf, type StoredTensor, unusualStrides } from "./stored-tensor.js";
import { readZipDirectory, zipDataOffset } from "./zip.js";

/** A tensor takes about 150 bytes of it. */
const MAX_PICKLE_BYTES = 16e6;
/** The pickled number that begins a file from before PyTorch 1.6, after the protocol's version. */
const LEGACY_MAGIC = Buffer.from("8a0a6cfc9c46f9206aa85019", "hex");
const LEGACY_LENGTH_BYTES = 8;

const STORAGE_TYPES = new Map([
  ["torch.DoubleStorage", { dtype: "F64", width: 8 }],
  ["torch.FloatStorage", { dtype: "F32", width: 4 }],
  ["torch.HalfStorage", { dtype: "F16", width: 2 }],
  ["torch.BFloat16Storage", { dtype: "BF16", width: 2 }],
  ["torch.LongStorage", { dtype: "I64", width: 8 }],
  ["torch.IntStorage", { dtype: "I32", width: 4 }],
  ["torch.ShortStorage", { dtype: "I16", width: 2 }],
  ["torch.CharStorage", { dtype: "I8", width: 1 }],
  ["torch.ByteStorage", { dtype: "U8", width: 1 }],
  ["torch.BoolStorage", { dtype: "BOOL", width: 1 }],
]);
const ORDERED_DICT = "collections.OrderedDict";
const REBUILD_TENSOR = "torch._utils._rebuild_tensor_v2";
const REBUILD_PARAMETER = "torch._utils._rebuild_parameter";

class Storage {
  constructor(
    readonly key: string,
    readonly dtype: string,
    readonly width: number,
    readonly elements: number,
  ) {}
}

class View {
  constructor(
    readonly storage: Storage,
    readonly start: number,
    readonly shape: number[],
    readonly strides: number[],
  ) {}
}

type Place = Pick<StoredTensor, "offset" | "zipEntry"> & { bytes: number };

const count = z.int().nonnegative();
// The length is checked first: the memo lets a small pickle hand over one long list many times.
const sizes = z.custom<unknown[]>((value) => Array.isArray(value) && value.length <= 8).pipe(z.array(count));
const storageSchema = z.tuple([
  z.literal("storage"),
  z.instanceof(Global),
  z.string(),
  z.string(),
  count,
  z.null().optional(),
]);
const viewSchema = z.tuple([z.instanceof(Storage), count, sizes, sizes]);

function meaningIn(file: string, storages: Map<string, Storage>): PickleMeaning {
  return {
    allows: (name) => STORAGE_TYPES.has(name) || [ORDERED_DICT, REBUILD_TENSOR, REBUILD_PARAMETER].includes(name),
    persistent(id) {
      const [, type, key, , elements] = storageSchema.safeParse(Array.isArray(id) && id.slice(0, 6)).data ?? [];
      const format = type && STORAGE_TYPES.get(type.name);
      if (!format) throw corrupt(`${file} describes a storage wrongly`);
      const storage = new Storage(key as string, format.dtype, format.width, elements as number);
      storages.set(storage.key, storage);
      return storage;
    },
    call(name, args) {
      if (name === ORDERED_DICT) return new Map();
      if (name === REBUILD_PARAMETER) return args[0];
      const view = name === REBUILD_TENSOR ? viewSchema.safeParse(args.slice(0, 4)).data : undefined;
      if (!view || view[2].length !== view[3].length) throw corrupt(`${file} describes a tensor wrongly`);
      return new View(...view);
    },
  };
}

interface Checkpoint {
  state: unknown;
  places: ReadonlyMap<string, Place>;
}

/** A run of pickles, then each storage after its length. */
function readLegacy(cursor: Cursor, file: string): Checkpoint {
  const storages = new Map<string, Storage>();
  const [, , system, state, keys] = Array.from({ length: 5 }, () => unpickle(cursor, file, meaningIn(file, storages)));
  if (!(system instanceof Map) || !Array.isArray(keys)) throw corrupt(`${file} does not list its storages`);
  if (system.get("little_endian") === false) throw bigEndian(file);
  const places = new Map<string, Place>();
  let offset = cursor.position;
  for (const key of keys) {
    const storage = storages.get(key as string);
    if (!storage) throw corrupt(`${file} lists a storage that no tensor uses`);
    const bytes = storage.elements * storage.width;
    places.set(storage.key, { offset: offset + LEGACY_LENGTH_BYTES, bytes });
    offset += LEGACY_LENGTH_BYTES + bytes;
  }
  return { state, places };
}

const bigEndian = (file: string): Error =>
  unsupported(`${file} was saved on a big-endian machine. Save the model again as safetensors.`);

async function readZipped(reader: SourceReader, file: string): Promise<Checkpoint> {
  const entries = await readZipDirectory(reader, file);
  if ([...entries.values()].some((entry) => entry.isCompressed)) {
    throw unsupported(`${file} is a compressed zip file, which torch.save does not write. Save the model again.`);
  }
  const root = [...entries.keys()].find((name) => /^[^/]+\/data\.pkl$/.test(name))?.slice(0, -"data.pkl".length);
  if (!root) throw corrupt(`${file} is a zip file with no data.pkl, so it is not a PyTorch checkpoint`);
  const parseEntry = async <T>(name: string, parse: (cursor: Cursor) => T): Promise<T | undefined> => {
    const entry = entries.get(root + name);
    if (!entry) return undefined;
    const start = await zipDataOffset({ reader, file }, entry.headerOffset);
    return parseHeader({ reader, file, start }, Math.min(entry.bytes, MAX_PICKLE_BYTES), parse);
  };
  if ((await parseEntry("byteorder", (cursor) => cursor.bytes(3).toString())) === "big") throw bigEndian(file);
  const places = new Map<string, Place>();
  for (const [name, { headerOffset, bytes }] of entries) {
    if (name.startsWith(`${root}data/`)) {
      places.set(name.slice(`${root}data/`.length), { offset: 0, zipEntry: headerOffset, bytes });
    }
  }
  const state = await parseEntry("data.pkl", (cursor) => unpickle(cursor, file, meaningIn(file, new Map())));
  return { state, places };
}

/** The tensors in a file from `torch.save`, in its zip format or the older one. */
export async function readTorchHeader(reader: SourceReader, file: string): Promise<StoredTensor[]> {
  const fileBytes = reader.sizes.get(file) ?? 0;
  const start = await reader.read(file, 0, Math.min(fileBytes, 32));
  refuseLfsPointer(start, file, reader.name);
  const isZip = start.toString("latin1", 0, 2) === "PK";
  if (!isZip && !start.includes(LEGACY_MAGIC)) throw corrupt(`${file} is not a PyTorch checkpoint`);
  const { state, places } = isZip
    ? await readZipped(reader, file)
    : await parseHeader({ reader, file }, MAX_PICKLE_BYTES, (cursor) => readLegacy(cursor, file));
  if (!(state instanceof Map)) throw corrupt(`${file} does not hold a dictionary of tensors`);

  return [...(state as Map<unknown, unknown>)].map(([name, view]): StoredTensor => {
    if (typeof name !== "string" || !(view instanceof View)) {
      const what = typeof name === "string" ? JSON.stringify(name.slice(0, 100)) : "an entry";
      throw unsupported(
        `${what} in ${file} is not a tensor. Save the model's state dict alone, as save_pretrained does.`,
      );
    }
    const { storage, shape } = view;
    const strides = unusualStrides(shape, view.strides);
    const endBytes = (view.start + spanOf({ shape, strides })) * storage.width;
    const place = places.get(storage.key);
    if (!place || endBytes > place.bytes || (place.zipEntry ?? 0) + place.offset + endBytes > fileBytes) {
      throw corrupt(`${file} is truncated or damaged: the tensor ${name.slice(0, 100)} lies outside its data`);
    }
    const offset = place.offset + view.start * storage.width;
    return { name, reader, file, dtype: storage.dtype, shape, strides, offset, zipEntry: place.zipEntry };
  });
}
