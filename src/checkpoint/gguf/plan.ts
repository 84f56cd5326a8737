import pLimit from "p-limit";
import { corrupt, unsupported } from "../../errors/errors.js";
import type { SourceReader } from "../../hub/reader.js";
import { FILE_TYPE_IDS, type GgufMetadata, type TensorType } from "../gguf-types.js";
import { QUANTIZATIONS } from "../quantization.js";
import { ArchitectureKeys, summarize } from "../summary.js";
import type { ConversionPlan, MappedTensor } from "../tensor-map.js";
import { tensorTypesFor, weightBytesOf } from "../tensor-types.js";
import { elementCount, FLOAT_BYTES, parameterCount } from "../weights/stored-tensor.js";
import { type GgufHeader, readGgufHeader } from "./header.js";

const PARALLEL_HEADERS = 8;
/** libllama loads these, but they do not write a reply token by token. */
const OTHER_KINDS = /^(clip|t5|t5encoder|dream|llada|llada-moe|rnd1|wavtokenizer-dec|\w+tts)$/;

function requireWhole(name: string, headers: GgufHeader[]): void {
  const names = headers.flatMap(({ tensors }) => tensors.map((tensor) => tensor.name));
  const isComplete = headers.every(({ metadata }, index) => {
    const [number, count, tensors] = ["no", "count", "tensors.count"].map((key) => metadata[`split.${key}`]?.value);
    return (number ?? 0) === index && (count || 1) === headers.length && (tensors ?? names.length) === names.length;
  });
  if (!isComplete) {
    throw corrupt(`${name} is part of a split GGUF whose other files are missing, renamed or from another model`);
  }
  if (names.length === 0) throw corrupt(`${name} holds no tensors`);
  if (new Set(names).size < names.length) throw corrupt(`${name} holds a tensor twice`);
}

function requireModel(name: string, metadata: GgufMetadata): string {
  const architecture = new ArchitectureKeys(metadata).name;
  if (metadata["general.type"]?.value === "adapter") {
    throw unsupported(
      `${name} is a LoRA adapter as GGUF. Submit the adapter that it was made from, or a merged model.`,
    );
  }
  if (!architecture) throw corrupt(`${name} does not name its architecture`);
  if (OTHER_KINDS.test(architecture)) {
    throw unsupported(`The architecture of ${name}, ${architecture}, is not supported. Submit a language model.`);
  }
  return architecture;
}

/** The name in the header, unless it is missing or the tensors contradict it. Then it is the type of the most weights. */
function quantizationOf(metadata: GgufMetadata, tensors: GgufHeader["tensors"], isQuantized: boolean): string {
  const [named] = Object.entries(FILE_TYPE_IDS).find(([, id]) => id === metadata["general.file_type"]?.value) ?? [];
  if (named && FLOAT_BYTES.has(named) !== isQuantized) return named;
  const elements = new Map<string, number>();
  for (const { dtype, shape } of tensors) elements.set(dtype, (elements.get(dtype) ?? 0) + elementCount(shape));
  return [...elements].reduce((most, other) => (other[1] > most[1] ? other : most))[0];
}

/** A GGUF is used as it is, with its parts joined. One that is not quantized can also be quantized. */
export async function planGguf(reader: SourceReader): Promise<ConversionPlan> {
  const shards = [...reader.sizes.keys()];
  const headers = await pLimit(PARALLEL_HEADERS).map(shards, (file) => readGgufHeader(reader, file));
  requireWhole(reader.name, headers);
  const entries = Object.entries((headers[0] as GgufHeader).metadata);
  const metadata = Object.fromEntries(entries.filter(([key]) => !/^(split\.|general\.alignment$)/.test(key)));
  const architecture = requireModel(reader.name, metadata);

  const stored = headers.flatMap((header) => header.tensors);
  const tensors = stored.map((tensor): MappedTensor => ({ name: tensor.name, shape: tensor.shape, parts: [tensor] }));
  const storedTypes = new Map(stored.map(({ name, dtype }) => [name, dtype]));
  const isQuantized = stored.some(({ dtype }) => !FLOAT_BYTES.has(dtype));
  const storedAs = quantizationOf(metadata, stored, isQuantized);
  const usualType = tensorTypesFor(metadata, tensors);
  const typeOf: ConversionPlan["typeOf"] = (tensor, quantization) => {
    const type = storedTypes.get(tensor.name) as TensorType;
    // Whoever made a 16-bit file knew which of this architecture's tensors must stay F32.
    return quantization === storedAs || (type === "F32" && storedAs !== "F32") ? type : usualType(tensor, quantization);
  };
  const header = summarize(metadata, tensors);
  const isBpe = metadata["tokenizer.ggml.model"]?.value === "gpt2";
  return {
    metadata,
    tensors,
    typeOf,
    summary: {
      ...header,
      architecture,
      parameters: parameterCount(stored),
      shards,
      storedAs,
      weightBytes: weightBytesOf(tensors, typeOf, isQuantized ? [storedAs] : QUANTIZATIONS),
      notes: [
        `Its weights are ${shards[0]}${shards.length > 1 ? " and the parts after it" : ""}.`,
        ...header.notes,
        ...(isBpe && !metadata["tokenizer.ggml.pre"]
          ? ["The file does not say how its tokenizer splits text, so replies may be worse. A newer conversion would."]
          : []),
      ],
    },
  };
}
