import type { SourceReader } from "../hub/source.js";
import type { Backbone } from "./architectures/architecture.js";
import { alreadyQuantized, type ModelKind, readConfig } from "./config.js";
import { type GgufMetadata, storedBytes, type TensorType, text, u32 } from "./gguf-types.js";
import { chooseTensorType, type Quantization, QUANTIZATIONS } from "./quantization.js";
import { unsupported } from "./refusals.js";
import { elementCount, readTensors } from "./safetensors.js";
import { type MappedTensor, TensorMap } from "./tensor-map.js";
import { readTokenizerFiles } from "./tokenizer/files.js";
import { describeTokenizer } from "./tokenizer/index.js";

/** Part of every artifact's key. Raise it when the same source would convert to different bytes. */
export const CONVERTER_VERSION = 1;

/** Four times the largest vocabulary in use. */
const MAX_VOCABULARY_ROWS = 2 ** 20;
const QUANTIZED_TENSOR = /(^|\.)(absmax|SCB|qweight|weight_scale_inv)$/;

/** What the headers say about a model: enough to refuse it, or to reserve disk and memory for it. */
export interface ModelSummary {
  architecture: string;
  kind: ModelKind;
  parameters: number;
  contextTokens: number;
  kvBytesPerToken: number;
  hasChatTemplate: boolean;
  /** The source's files that hold the weights. */
  shards: string[];
  weightBytes: Record<Quantization, number>;
  notes: string[];
}

export interface ConversionPlan {
  summary: ModelSummary;
  metadata: GgufMetadata;
  tensors: MappedTensor[];
  rewardHead?: MappedTensor;
  typeOf: (tensor: MappedTensor, quantization: Quantization) => TensorType;
}

function takeRewardHead(stored: TensorMap, backbone: Backbone): MappedTensor {
  const logits = stored.rowsOf("score.weight");
  if (logits !== 1 && logits !== 2) {
    throw unsupported(
      `The classifier has ${logits} labels, so it gives no single reward. Use one with one or two labels.`,
    );
  }
  return stored.take({ from: "score.weight", to: "score.weight", shape: [logits, backbone.hiddenSize] });
}

/** Checks a checkpoint from its config, tokenizer and tensor headers, and says how to convert it. Reads no weights. */
export async function planConversion(reader: SourceReader): Promise<ConversionPlan> {
  const { values, architecture, className, tokenIds } = await readConfig(reader);
  const headers = await readTensors(reader);
  const quantized = headers.find((tensor) => QUANTIZED_TENSOR.test(tensor.name));
  if (quantized) throw alreadyQuantized(reader.name, `it has the tensor ${quantized.name}`);

  const stored = new TensorMap(headers, architecture);
  const rows = stored.rowsOf(architecture.embedding);
  if (rows > MAX_VOCABULARY_ROWS) {
    throw unsupported(`The embedding has ${rows} rows, and the limit is ${MAX_VOCABULARY_ROWS}. Choose another model.`);
  }
  const backbone = architecture.describe(values, rows);
  const isReward = className?.endsWith("ForSequenceClassification") ?? stored.has("score.weight");
  const rewardHead = isReward ? takeRewardHead(stored, backbone) : undefined;
  const tensors = backbone.tensors.map((rule) => stored.take(rule));
  const sharesHead = isReward || backbone.tiedEmbeddings;
  if (sharesHead) stored.discard("lm_head.weight");
  else tensors.push(stored.take({ from: "lm_head.weight", to: "output.weight", shape: [rows, backbone.hiddenSize] }));
  stored.requireAllTaken();
  const parameters = [...tensors, ...(rewardHead ? [rewardHead] : [])].reduce(
    (sum, { shape }) => sum + elementCount(shape),
    0,
  );
  for (const [name, data] of Object.entries(backbone.computed ?? {})) {
    tensors.push({ name, shape: [data.length], data });
  }

  const tokenizerFiles = await readTokenizerFiles(reader);
  const tokenizer = describeTokenizer(tokenizerFiles, rows, tokenIds);
  const headName = sharesHead ? "token_embd.weight" : "output.weight";
  const typeOf: ConversionPlan["typeOf"] = (tensor, quantization) =>
    chooseTensorType(quantization, { ...tensor, isHead: tensor.name === headName }, backbone.layers);
  const bytesAs = (quantization: Quantization): number =>
    tensors.reduce((sum, tensor) => sum + storedBytes(typeOf(tensor, quantization), elementCount(tensor.shape)), 0);
  const sizes = {
    context_length: u32(backbone.contextTokens),
    embedding_length: u32(backbone.hiddenSize),
    block_count: u32(backbone.layers),
    ...backbone.metadata,
  };

  return {
    tensors,
    rewardHead,
    typeOf,
    // No general.name: libllama changes its tokenization for some names.
    metadata: {
      "general.architecture": text(architecture.name),
      ...Object.fromEntries(Object.entries(sizes).map(([key, value]) => [`${architecture.name}.${key}`, value])),
      ...tokenizer.metadata,
    },
    summary: {
      architecture: className ?? architecture.name,
      kind: isReward ? "reward" : "language",
      parameters,
      contextTokens: backbone.contextTokens,
      kvBytesPerToken: storedBytes("F16", 2 * backbone.layers * backbone.keyWidth),
      hasChatTemplate: Boolean(tokenizerFiles.chatTemplate),
      shards: [...new Set(headers.map((tensor) => tensor.file))],
      weightBytes: Object.fromEntries(QUANTIZATIONS.map((type) => [type, bytesAs(type)])) as Record<
        Quantization,
        number
      >,
      notes: [...(backbone.notes ?? []), ...tokenizer.notes],
    },
  };
}
