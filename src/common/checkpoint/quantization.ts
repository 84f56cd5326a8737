import { z } from "zod";
import { TENSOR_TYPES, type TensorType } from "./gguf-types.js";

export const QUANTIZATIONS = ["F32", "F16", "Q8_0", "Q4_K_M", "Q4_0"] as const;
export type Quantization = (typeof QUANTIZATIONS)[number];

const RULE = `must be one of ${QUANTIZATIONS.join(", ")}`;
export const quantizationSchema = z.string(RULE).trim().toUpperCase().pipe(z.enum(QUANTIZATIONS, RULE));

/** With "auto", the build measures the candidates against the reference, and keeps the fastest within the limit. */
export type QuantizationChoice = Quantization | "auto";
export const AUTO_REFERENCE: Quantization = "F16";
export const AUTO_CANDIDATES: Quantization[] = ["Q8_0", "Q4_K_M", "Q4_0"];
/** In nats a token. By llama.cpp's published table, Llama 3 8B is within it as Q4_K_M (0.031), and not as Q4_0 (0.072). */
export const KL_LIMIT = 0.05;

const CHOICE_RULE = `${RULE}, or auto`;
export const quantizationChoiceSchema = z
  .string(CHOICE_RULE)
  .trim()
  .toUpperCase()
  .transform((name) => (name === "AUTO" ? "auto" : name))
  .pipe(z.enum([...QUANTIZATIONS, "auto"], CHOICE_RULE));

export interface MeasuredQuantization {
  quantization: Quantization;
  klDivergence: number;
  klLimit: number;
}

export function describeMeasured({ quantization, klDivergence, klLimit }: MeasuredQuantization): string {
  return `${quantization}, with a KL divergence of ${klDivergence.toPrecision(2)} from ${AUTO_REFERENCE} against a limit of ${klLimit}`;
}

interface Sizes {
  parameters: number;
  weightBytes: Record<Quantization, number>;
}

/** Until "auto" has chosen, the default's size stands in. */
export function expectedBytes({ parameters, weightBytes }: Sizes, choice: QuantizationChoice): number {
  return weightBytes[choice === "auto" ? defaultQuantization(parameters) : choice];
}

/** The most that a build keeps on disk at once, downloads aside. */
export function buildBytes({ weightBytes }: Sizes, choice: QuantizationChoice): number {
  const types = choice === "auto" ? [AUTO_REFERENCE, ...AUTO_CANDIDATES] : [choice];
  return types.reduce((sum, type) => sum + weightBytes[type], 0);
}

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
