import { type FileHandle, open } from "node:fs/promises";
import pLimit from "p-limit";
import { FILE_TYPE_IDS, type GgufMetadata, storedBytes, text, u32 } from "../../checkpoint/gguf-types.js";
import type { ConversionPlan } from "../../checkpoint/tensor-map.js";
import type { WithLock } from "../compute-lock.js";
import { type TensorBlock, BlockConverter, blocksOf, partElements, type TypedTensor } from "./block-converter.js";
import { layOutGguf } from "./gguf-header.js";
import { arrivalOf } from "./tensor-reader.js";

const QUANTIZATION_VERSION = 2;
/** The disk starts on this much while the rest is converted. */
const FLUSH_BYTES = 128e6;

export interface Conversion {
  plan: ConversionPlan;
  quantization: string;
  outputPath: string;
  threads: number;
  withLock: WithLock;
  onWritten?: (bytes: number) => void;
}

/** One write may stop short, as it does just before a disk fills. */
async function writeAt(file: FileHandle, bytes: Uint8Array, offset: number): Promise<void> {
  for (let done = 0; done < bytes.length;) {
    done += (await file.write(bytes, done, bytes.length - done, offset + done)).bytesWritten;
  }
}

/** A tensor, and what takes its converted bytes, at their offset in the tensor. */
interface Output {
  tensor: TypedTensor;
  accept: (bytes: Uint8Array, offset: number) => unknown;
}

/** Converts each part as soon as it has arrived, so that the work follows a download in whatever order that goes. */
async function convertAll(outputs: Output[], { threads, withLock }: Conversion): Promise<void> {
  const idle = Array.from({ length: threads }, () => new BlockConverter());
  const limit = pLimit(threads);
  const inFlight = new Set<Promise<void>>();
  let hasFailed = false;

  async function convertBlock(block: TensorBlock, accept: Output["accept"], partStart: number): Promise<void> {
    const converter = idle.pop() as BlockConverter;
    const bytes = await withLock(() => converter.convert(block));
    await accept(bytes, storedBytes(block.tensor.type, partStart + block.start));
    idle.push(converter);
  }
  const parts = outputs.flatMap(({ tensor, accept }) =>
    tensor.parts.map(async (part, index) => {
      if (!Array.isArray(part)) await arrivalOf(part);
      await limit.map(blocksOf(tensor, part), async (block) => {
        if (hasFailed) return;
        const converting = convertBlock(block, accept, index * partElements(tensor));
        inFlight.add(converting);
        await converting.catch((error: unknown) => {
          hasFailed = true;
          throw error;
        });
        inFlight.delete(converting);
      });
    }),
  );
  try {
    await Promise.all(parts);
  } finally {
    hasFailed = true;
    await Promise.allSettled(inFlight);
  }
}

/** `embedded` has the bytes of the tensors that travel as metadata. */
export function layOut(
  plan: ConversionPlan,
  quantization: string,
  embedded: [string, Buffer][] = [],
): ReturnType<typeof layOutGguf<TypedTensor>> {
  const fileType = FILE_TYPE_IDS[quantization];
  const metadata: GgufMetadata = {
    ...plan.metadata,
    ...Object.fromEntries(embedded.map(([key, bytes]) => [key, text(bytes.toString("base64"))])),
    ...(fileType === undefined ? {} : { "general.file_type": u32(fileType) }),
    "general.quantization_version": u32(QUANTIZATION_VERSION),
  };
  const tensors = plan.tensors.map((tensor) => ({ ...tensor, type: plan.typeOf(tensor, quantization) }));
  return layOutGguf(metadata, tensors);
}

/** Streams a source into a GGUF file, a few megabytes for each thread at a time. */
export async function convert(conversion: Conversion): Promise<void> {
  const { plan, quantization } = conversion;
  const outputs: Output[] = [];
  const embedded = Object.entries(plan.embedded ?? {}).map(([key, tensors]): [string, Buffer] => {
    let length = 0;
    for (const tensor of tensors) {
      const start = length;
      const accept: Output["accept"] = (bytes, offset) => buffer.set(bytes, start + offset);
      outputs.push({ tensor: { ...tensor, type: "F32" }, accept });
      length += storedBytes("F32", partElements(tensor));
    }
    const buffer = Buffer.alloc(length);
    return [key, buffer];
  });
  // The header's length does not depend on the values in it, so it is written last.
  const { placed, fileBytes } = layOut(plan, quantization, embedded);
  const file = await open(conversion.outputPath, "w");
  let [flushing, unflushedBytes] = [Promise.resolve(), 0];
  try {
    for (const tensor of placed) {
      const accept: Output["accept"] = async (bytes, offset) => {
        await writeAt(file, bytes, tensor.fileOffset + offset);
        conversion.onWritten?.(bytes.length);
        if ((unflushedBytes += bytes.length) < FLUSH_BYTES) return;
        unflushedBytes = 0;
        flushing = flushing.then(() => file.datasync());
        // Its failure is raised below.
        flushing.catch(() => undefined);
      };
      outputs.push({ tensor, accept });
    }
    await convertAll(outputs, conversion);
    await writeAt(file, layOut(plan, quantization, embedded).header, 0);
    await file.truncate(fileBytes);
    await flushing;
    await file.sync();
  } finally {
    await file.close();
  }
}
