import { type FileHandle, open } from "node:fs/promises";
import { type GgufMetadata, PADDOCK_KEYS, storedBytes, text, u32 } from "../../common/checkpoint/gguf-types.js";
import type { ConversionPlan } from "../../common/checkpoint/plan.js";
import { FILE_TYPE_IDS, type Quantization } from "../../common/checkpoint/quantization.js";
import { elementCount } from "../../common/checkpoint/safetensors.js";
import type { InTurn } from "../turn.js";
import { type Block, BlockConverter, columnsOf } from "./block-converter.js";
import { layOutGguf } from "./gguf-header.js";
import { independentRows } from "./transforms.js";

/** 4 MB in F32: large enough to hide the cost of a call, small enough to stay in cache. */
const BLOCK_ELEMENTS = 1 << 20;
const QUANTIZATION_VERSION = 2;

export interface Conversion {
  plan: ConversionPlan;
  /** Holds the checkpoint's weights. */
  folder: string;
  quantization: Quantization;
  outputPath: string;
  threads: number;
  inTurn: InTurn;
  onWritten?: (bytes: number) => void;
}

function* blocksOf(tensors: (Block["tensor"] & { fileOffset: number })[]): Generator<Block & { fileOffset: number }> {
  for (const tensor of tensors) {
    const total = elementCount(tensor.shape);
    const unit = columnsOf(tensor) * independentRows(tensor.transform, tensor.shape[0] ?? 1);
    const size = unit * Math.max(1, Math.floor(BLOCK_ELEMENTS / unit));
    for (let start = 0; start < total; start += size) {
      const fileOffset = tensor.fileOffset + storedBytes(tensor.type, start);
      yield { tensor, start, elements: Math.min(size, total - start), fileOffset };
    }
  }
}

/** One write may stop short, as it does just before a disk fills. */
async function writeAt(file: FileHandle, bytes: Uint8Array, offset: number): Promise<void> {
  for (let done = 0; done < bytes.length;) {
    done += (await file.write(bytes, done, bytes.length - done, offset + done)).bytesWritten;
  }
}

/** The loader rejects a tensor that it does not use, so the head travels as metadata. */
async function rewardHeadMetadata({ plan: { rewardHead }, folder }: Conversion): Promise<GgufMetadata> {
  if (!rewardHead) return {};
  const block: Block = { tensor: { ...rewardHead, type: "F32" }, start: 0, elements: elementCount(rewardHead.shape) };
  return {
    [PADDOCK_KEYS.rewardHead]: text(Buffer.from(await new BlockConverter(folder).convert(block)).toString("base64")),
  };
}

/** Streams a checkpoint into a GGUF file, a few megabytes for each thread at a time. */
export async function convert(conversion: Conversion): Promise<void> {
  const { plan, quantization } = conversion;
  const { header, placed, fileBytes } = layOutGguf(
    {
      ...plan.metadata,
      ...(await rewardHeadMetadata(conversion)),
      "general.file_type": u32(FILE_TYPE_IDS[quantization]),
      "general.quantization_version": u32(QUANTIZATION_VERSION),
    },
    plan.tensors.map((tensor) => ({ ...tensor, type: plan.typeOf(tensor, quantization) })),
  );
  const output = await open(conversion.outputPath, "w");
  try {
    await writeAt(output, header, 0);
    // The lanes share one iterator; a lane that throws closes it, which stops the others.
    const blocks = blocksOf(placed);
    const lanes = Array.from({ length: conversion.threads }, async () => {
      const converter = new BlockConverter(conversion.folder);
      for (const block of blocks) {
        const bytes = await conversion.inTurn(() => converter.convert(block));
        await writeAt(output, bytes, block.fileOffset);
        conversion.onWritten?.(bytes.length);
      }
    });
    await Promise.all(lanes).finally(() => Promise.allSettled(lanes));
    await output.truncate(fileBytes);
    await output.sync();
  } finally {
    await output.close();
  }
}
