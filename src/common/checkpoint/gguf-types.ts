/** A metadata value with its stored type. The loader rejects a wrong type, so none is inferred from the value. */
export type GgufValue =
  | { type: "u32" | "f32"; value: number }
  | { type: "bool"; value: boolean }
  | { type: "string"; value: string }
  | { type: "string[]"; value: readonly string[] }
  | { type: "i32[]"; value: readonly number[] };

export type GgufMetadata = Record<string, GgufValue>;

export const u32 = (value: number): GgufValue => ({ type: "u32", value });
export const f32 = (value: number): GgufValue => ({ type: "f32", value });
export const bool = (value: boolean): GgufValue => ({ type: "bool", value });
export const text = (value: string): GgufValue => ({ type: "string", value });

/** What libllama has no key for. Each is a string, because its API hides arrays. */
export const PADDOCK_KEYS = {
  /** A JSON list of every token id that ends a reply. */
  endTokens: "paddock.end_token_ids",
  /** "NFC" when text must be normalised before it is tokenized. */
  normalization: "paddock.normalization",
  /** Base64 of the little-endian F32 matrix [logits, hidden size]. */
  rewardHead: "paddock.reward_head",
} as const;

/** ggml's id for each tensor type, and the bytes that a block of its elements takes. */
export const TENSOR_TYPES = {
  F32: { id: 0, blockElements: 1, blockBytes: 4 },
  F16: { id: 1, blockElements: 1, blockBytes: 2 },
  Q4_0: { id: 2, blockElements: 32, blockBytes: 18 },
  Q5_0: { id: 6, blockElements: 32, blockBytes: 22 },
  Q8_0: { id: 8, blockElements: 32, blockBytes: 34 },
  Q4_K: { id: 12, blockElements: 256, blockBytes: 144 },
  Q6_K: { id: 14, blockElements: 256, blockBytes: 210 },
} as const;

export type TensorType = keyof typeof TENSOR_TYPES;

export function storedBytes(type: TensorType, elements: number): number {
  return (elements / TENSOR_TYPES[type].blockElements) * TENSOR_TYPES[type].blockBytes;
}
