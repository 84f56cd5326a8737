import { TENSOR_TYPES, type TensorType } from "../../common/checkpoint/gguf-types.js";
import { bindAsync } from "./api.js";

const WIDEN = {
  F16: bindAsync<void>("void ggml_fp16_to_fp32_row(void *, float *, int64_t)"),
  BF16: bindAsync<void>("void ggml_bf16_to_fp32_row(void *, float *, int64_t)"),
};
const quantizeChunk = bindAsync<number>(
  "size_t ggml_quantize_chunk(int, float *, void *, int64_t, int64_t, int64_t, float *)",
);
const validateRows = bindAsync<boolean>("bool ggml_validate_row_data(int, void *, size_t)");

export function widen(dtype: keyof typeof WIDEN, source: Uint8Array, target: Float32Array): Promise<void> {
  return WIDEN[dtype](source, target, target.length);
}

export async function quantizeRows(
  type: TensorType,
  values: Float32Array,
  columns: number,
  target: Uint8Array,
): Promise<void> {
  await quantizeChunk(TENSOR_TYPES[type].id, values, target, 0, values.length / columns, columns, null);
}

/** False when the data holds a NaN or an infinity. */
export function isAllFinite(type: TensorType, data: Uint8Array | Float32Array): Promise<boolean> {
  return validateRows(TENSOR_TYPES[type].id, data, data.byteLength);
}
