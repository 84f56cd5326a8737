import pLimit from "p-limit";
import { z } from "zod";
import { listSome, PaddockError, rootCause } from "../errors.js";
import type { SourceReader } from "../hub/source.js";
import { validate } from "../validation.js";
import { corrupt, unsupported } from "./refusals.js";
import { readJson } from "./text-files.js";

export interface StoredTensor {
  name: string;
  file: string;
  dtype: string;
  shape: number[];
  /** From the start of the file. */
  offset: number;
}

export const FLOAT_BYTES: ReadonlyMap<string, number> = new Map([
  ["F32", 4],
  ["F16", 2],
  ["BF16", 2],
]);

/** The limit of huggingface.js; real headers are under 1 MB. */
const MAX_HEADER_BYTES = 25e6;
const PARALLEL_HEADERS = 8;
const INDEX_FILE = "model.safetensors.index.json";

const count = z.int().nonnegative();
const entriesSchema = z.record(
  z.string(),
  z.object({ dtype: z.string(), shape: z.array(count).max(8), data_offsets: z.tuple([count, count]) }),
);
const indexSchema = z.object({ weight_map: z.record(z.string(), z.string()) });

export function elementCount(shape: readonly number[]): number {
  return shape.reduce((product, size) => product * size, 1);
}

export async function readHeader(reader: SourceReader, file: string): Promise<StoredTensor[]> {
  const fileBytes = reader.sizes.get(file) ?? 0;
  const truncated = (needed: number): Error =>
    corrupt(`${file} is truncated: it has ${fileBytes} bytes, and its header needs ${needed}`);
  if (fileBytes < 8) throw truncated(8);
  const start = await reader.read(file, 0, 8);
  if (start.toString("latin1") === "version ") {
    throw new PaddockError(
      "corrupt_model",
      `${file} is a Git LFS pointer, not the weights. Run "git lfs pull" in ${reader.name}.`,
    );
  }
  const headerBytes = Number(start.readBigUInt64LE());
  if (headerBytes > MAX_HEADER_BYTES) {
    throw corrupt(
      `${file} is not a safetensors file: it declares a header of ${headerBytes} bytes, above the limit of ${MAX_HEADER_BYTES}`,
    );
  }
  const dataStart = 8 + headerBytes;
  if (dataStart > fileBytes) throw truncated(dataStart);

  const text = (await reader.read(file, 8, headerBytes)).toString();
  let header: Record<string, unknown>;
  try {
    header = { ...(JSON.parse(text) as object) };
  } catch (error) {
    throw corrupt(`The header of ${file} is not valid JSON (${rootCause(error)})`);
  }
  delete header.__metadata__;

  const entries = Object.entries(validate(entriesSchema, header, `header of ${file}`, "corrupt_model"));
  const needed = entries.reduce((end, [, entry]) => Math.max(end, dataStart + entry.data_offsets[1]), 0);
  if (needed > fileBytes) throw truncated(needed);
  return entries.map(
    ([
      name,
      {
        dtype,
        shape,
        data_offsets: [begin, end],
      },
    ]) => {
      const width = FLOAT_BYTES.get(dtype);
      if (begin > end || (width !== undefined && end - begin !== elementCount(shape) * width)) {
        throw corrupt(
          `${name} in ${file} takes ${end - begin} bytes, which does not fit ${dtype} [${shape.join(", ")}]`,
        );
      }
      return { name, file, dtype, shape, offset: dataStart + begin };
    },
  );
}

/** The files that hold the weights, and the tensors that their index promises. */
export async function findShards(reader: SourceReader): Promise<{ shards: string[]; promised: string[] }> {
  const index = await readJson(reader, INDEX_FILE, indexSchema);
  const names = [...reader.sizes.keys()];
  if (index) {
    const shards = [...new Set(Object.values(index.weight_map))].sort();
    const missing = shards.filter((shard) => !reader.sizes.has(shard));
    if (missing.length > 0) throw corrupt(`${INDEX_FILE} names shards that ${reader.name} lacks: ${listSome(missing)}`);
    return { shards, promised: Object.keys(index.weight_map) };
  }
  const shards = reader.sizes.has("model.safetensors")
    ? ["model.safetensors"]
    : names.filter((name) => /^model.*\.safetensors$/.test(name));
  if (shards.length > 0) return { shards, promised: [] };
  if (names.some((name) => name.endsWith(".bin"))) {
    throw unsupported(
      `${reader.name} has only PyTorch .bin weights, and paddock reads safetensors. Load it in transformers and call save_pretrained.`,
    );
  }
  throw unsupported(
    `${reader.name} has no model.safetensors. Submit a model that was saved by transformers' save_pretrained.`,
  );
}

export async function readTensors(reader: SourceReader): Promise<StoredTensor[]> {
  const { shards, promised } = await findShards(reader);
  const tensors = (await pLimit(PARALLEL_HEADERS).map(shards, (shard) => readHeader(reader, shard))).flat();
  const found = new Set(tensors.map((tensor) => tensor.name));
  const absent = promised.filter((name) => !found.has(name));
  if (absent.length > 0) throw corrupt(`${INDEX_FILE} lists tensors that no shard holds: ${listSome(absent)}`);
  return tensors;
}
