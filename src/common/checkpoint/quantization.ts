import { z } from "zod";
import { TENSOR_TYPES, type TensorType } from "./gguf-types.js";

export const QUANTIZATIONS = ["F32", "F16", "Q8_0", "Q4_K_M", "Q4_0"] as const;
export type Quantization = (typeof QUANTIZATIONS)[number];

const RULE = `must be one of ${QUANTIZATIONS.join(", ")}`;
export const quantizationSchema = z.string(RULE).trim().toUpperCase().pipe(z.enum(QUANTIZATIONS, RULE));

/** `general.file_type` in a GGUF. */
export const FILE_TYPE_IDS: Record<Quantization, number> = { F32: 0, F16: 1, Q4_0: 2, Q8_0: 7, Q4_K_M: 15 };

/** Small models lose much more to four bits than large ones, and fit in memory anyway. */
export function defaultQuantization(parameters: number): Quantization {
  return parameters < 3e9 ? "Q8_0" : "Q4_K_M";
}

export interface TensorPlace {
  /** The GGUF name. */
  name: string;
  /** In PyTorch's order. */
  shape: readonly number[];
  /** The vocabulary head, or the embedding when it doubles as the head. */
  isHead: boolean;
}

/** For rows that are not a whole number of blocks. */
const FALLBACKS: Partial<Record<TensorType, TensorType>> = { Q4_K: "Q5_0", Q6_K: "Q8_0" };

/** The mix that "Q4_K_M" names: six bits for V and the down projection in the outer eighths and every third layer. */
function needsMoreBits(name: string, layers: number): boolean {
  const match = /^blk\.(\d+)\.(attn_v|attn_qkv|ffn_down)\./.exec(name);
  if (!match) return false;
  const layer = Number(match[1]);
  const eighth = Math.floor(layers / 8);
  return layer < eighth || layer >= Math.floor((7 * layers) / 8) || (layer - eighth) % 3 === 2;
}

function preferredType(quantization: Quantization, tensor: TensorPlace, layers: number): TensorType {
  if (tensor.shape.length === 1 || tensor.name === "position_embd.weight") return "F32";
  if (quantization === "Q4_0") return tensor.isHead ? "Q6_K" : "Q4_0";
  if (quantization === "Q4_K_M") return tensor.isHead || needsMoreBits(tensor.name, layers) ? "Q6_K" : "Q4_K";
  return quantization;
}

export function chooseTensorType(quantization: Quantization, tensor: TensorPlace, layers: number): TensorType {
  const columns = tensor.shape.at(-1) ?? 1;
  let type = preferredType(quantization, tensor, layers);
  while (columns % TENSOR_TYPES[type].blockElements !== 0) type = FALLBACKS[type] ?? "F16";
  return type;
}
