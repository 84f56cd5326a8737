import { isGguf } from "../hub/model-files.js";
import type { SourceReader } from "../hub/reader.js";
import { unsupported } from "../hub/refusals.js";
import { type Adapted, applyAdapter } from "./adapter.js";
import type { Backbone } from "./architectures/architecture.js";
import { alreadyQuantized, type ModelConfig, readConfig } from "./config.js";
import { type GgufMetadata, type TensorType, text, u32 } from "./gguf-types.js";
import { planGguf } from "./gguf/plan.js";
import {
  classifierHead,
  embedderHead,
  type Head,
  HEAD_TENSOR,
  languageHead,
  rewardHead,
  trainedLayout,
} from "./heads.js";
import { QUANTIZATIONS } from "./quantization.js";
import { type ModelSummary, summarize } from "./summary.js";
import { type MappedTensor, missingTensor, TensorMap } from "./tensor-map.js";
import { tensorTypesFor, weightBytesOf } from "./tensor-types.js";

import { describeTokenizer } from "./tokenizer/index.js";
import { readTensors } from "./weights/shards.js";
import { elementCount } from "./weights/stored-tensor.js";

/** Part of every artifact's key. Raise it when the same source would convert to a different model. */
export const CONVERTER_VERSION = 1;

/** Four times the largest vocabulary in use. */
const MAX_VOCABULARY_ROWS = 2 ** 20;
const QUANTIZED_TENSOR = /(^|\.)(absmax|SCB|qweight|weight_scale_inv)$/;

export interface ConversionPlan extends Pick<Head, "tensors" | "embedded"> {
  summary: ModelSummary;
  metadata: GgufMetadata;
  /** `quantization` is one of the summary's. */
  typeOf: (tensor: MappedTensor, quantization: string) => TensorType;
}

async function readStored(reader: SourceReader, { architecture }: ModelConfig): Promise<TensorMap> {
  const headers = await readTensors(reader.base ?? reader);
  const quantized = headers.find((tensor) => QUANTIZED_TENSOR.test(tensor.name));
  if (quantized) throw alreadyQuantized(reader, `it has the tensor ${quantized.name}`);
  return new TensorMap(headers, architecture);
}

async function headOf(
  reader: SourceReader,
  config: ModelConfig,
  stored: TensorMap,
  backbone: Backbone,
  adapted?: Adapted,
): Promise<Head> {
  const { architecture, className } = config;
  const scores = stored.has(`${architecture.classifier?.output ?? "score"}.weight`);
  const isClassifier = adapted?.isClassifier || (className?.endsWith("ForSequenceClassification") ?? scores);
  if (architecture.classifier) {
    if (isClassifier) return classifierHead(stored, backbone, config.labels);
    return embedderHead(reader.sizes.has("modules.json") ? reader : (reader.base ?? reader), architecture);
  }
  if (isClassifier) return rewardHead(stored, backbone);
  return languageHead(stored, backbone, adapted?.untiedHead);
}

function filesOf(reader: SourceReader, tensors: readonly MappedTensor[]): string[] {
  const stored = tensors.flatMap(({ parts }) => parts.flatMap((part) => (Array.isArray(part) ? [] : [part])));
  const all = stored.flatMap((part) => (part.update ? [part, part.update.left] : [part]));
  return [...new Set(all.filter((part) => part.reader === reader).map((part) => part.file))].sort();
}

/** Checks a source from its config, tokenizer and tensor headers, and says how to convert it. Reads no weights. */
export async function planConversion(reader: SourceReader): Promise<ConversionPlan> {
  const names = [...reader.sizes.keys()];
  if (names.length > 0 && names.every(isGguf)) return planGguf(reader);
  const config = await readConfig(reader);
  const { architecture } = config;
  const stored = await readStored(reader, config);
  // Of two tied tensors, safetensors may have kept either.
  const hasOnlyHead = !stored.has(architecture.embedding) && stored.has(HEAD_TENSOR);
  if (hasOnlyHead) stored.set(architecture.embedding, stored.get(HEAD_TENSOR));
  const adapted = reader.base && (await applyAdapter(reader, stored));
  const rows = stored.sizeOf(architecture.embedding);
  if (rows > MAX_VOCABULARY_ROWS) {
    throw unsupported(`The embedding has ${rows} rows, and the limit is ${MAX_VOCABULARY_ROWS}. Choose another model.`);
  }
  const backbone = architecture.describe(config.values, stored);
  if (hasOnlyHead && !backbone.tiedEmbeddings) throw missingTensor(architecture.embedding);
  const body = backbone.tensors.map((rule) => stored.take(rule));
  const head = await headOf(reader, config, stored, backbone, adapted);
  stored.requireAllTaken();
  const learned = [...body, ...head.tensors, ...Object.values(head.embedded ?? {}).flat()];
  const computed = Object.entries(backbone.computed ?? {}).map(([name, values]) => ({
    name,
    shape: [values.length],
    parts: [values],
  }));
  const tensors = [...body, ...head.tensors, ...computed];

  const tokenizer = await describeTokenizer(reader, {
    rows,
    isEncoder: Boolean(architecture.classifier),
    ...config.tokenIds,
  });
  const sizes = {
    context_length: u32(backbone.contextTokens),
    embedding_length: u32(backbone.hiddenSize),
    block_count: u32(backbone.layers),
    ...backbone.metadata,
  };
  const tokenTypes = body.find(({ name }) => name === "token_types.weight")?.shape[0] ?? 1;
  // No general.name: libllama changes its tokenization for some names.
  const metadata = {
    "general.architecture": text(architecture.name),
    ...Object.fromEntries(Object.entries(sizes).map(([key, value]) => [`${architecture.name}.${key}`, value])),
    ...head.metadata,
    ...tokenizer.metadata,
    ...(architecture.classifier ? { "tokenizer.ggml.token_type_count": u32(tokenTypes) } : {}),
  };
  const typeOf = tensorTypesFor(metadata, tensors);
  const header = summarize(metadata, tensors, Object.keys(head.embedded ?? {}));
  return {
    tensors,
    embedded: head.embedded,
    typeOf,
    metadata,
    summary: {
      ...header,
      rewardLayout: header.rewardLayout && ((await trainedLayout(reader)) ?? header.rewardLayout),
      architecture: config.className ?? architecture.name,
      parameters: learned.reduce((sum, { shape }) => sum + elementCount(shape), 0),
      shards: filesOf(reader, learned),
      baseShards: reader.base && filesOf(reader.base, learned),
      weightBytes: weightBytesOf(tensors, typeOf, QUANTIZATIONS),
      notes: [
        ...(reader.base ? [`It is a LoRA adapter, and is merged into ${reader.base.name}.`] : []),
        ...[backbone, header, head, tokenizer].flatMap(({ notes }) => notes ?? []),
      ],
    },
  };
}
