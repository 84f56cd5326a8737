import koffi from "koffi";
import { TENSOR_TYPES, type TensorType } from "../../checkpoint/gguf-types.js";
import { bindAsync, bindBase, type Pointer } from "./api.js";
import { cpuDevice, cpuFunction, startBackend } from "./backend.js";
import type { Params } from "./structs.js";

/** For the graph and the tensors' own records. */
const RECORD_BYTES = 1 << 14;
const GRAPH_NODES = 8;
/** ggml asks this of a buffer's start, and not of the tensors in it. */
const BUFFER_ALIGNMENT = 64n;
const SET_THREADS = koffi.proto("void", ["void *", "int"]);

const init = bindBase<(params: Params) => Pointer>("void *ggml_init(ggml_init_params)");
const free = bindBase<(context: Pointer) => void>("void ggml_free(void *)");
const newMatrix = bindBase<(context: Pointer, type: number, columns: number, rows: number) => Pointer>(
  "void *ggml_new_tensor_2d(void *, int, int64_t, int64_t)",
);
const bufferAt = bindBase<(start: Pointer, bytes: number) => Pointer>(
  "void *ggml_backend_cpu_buffer_from_ptr(void *, size_t)",
);
const freeBuffer = bindBase<(buffer: Pointer) => void>("void ggml_backend_buffer_free(void *)");
const place = bindBase<(buffer: Pointer, tensor: Pointer, address: Pointer) => number>(
  "int ggml_backend_tensor_alloc(void *, void *, void *)",
);
const newGraph = bindBase<(context: Pointer, nodes: number, gradients: boolean) => Pointer>(
  "void *ggml_new_graph_custom(void *, size_t, bool)",
);
const addToGraph = bindBase<(graph: Pointer, tensor: Pointer) => void>(
  "void ggml_build_forward_expand(void *, void *)",
);
const openBackend = bindBase<(device: Pointer, options: null) => Pointer>(
  "void *ggml_backend_dev_init(void *, const char *)",
);
const closeBackend = bindBase<(backend: Pointer) => void>("void ggml_backend_free(void *)");
const compute = bindAsync<number>("int ggml_backend_graph_compute(void *, void *)");

type Operation = (context: Pointer, first: Pointer, second: Pointer) => Pointer;
const copy = bindBase<Operation>("void *ggml_cpy(void *, void *, void *)");
const multiply = bindBase<Operation>("void *ggml_mul_mat(void *, void *, void *)");

export interface Matrix {
  type: TensorType;
  rows: number;
  columns: number;
  /** Used where it lies. */
  data: ArrayBufferView;
}

/** One operation on one thread, by the kernels that were built for this processor. `result` is for one that has its own. */
async function run(operation: Operation, operands: [Matrix, Matrix], result?: ArrayBufferView): Promise<void> {
  startBackend();
  const backend = openBackend(cpuDevice(), null);
  koffi.call(cpuFunction("ggml_backend_set_n_threads"), SET_THREADS, backend, 1);
  const context = init({ mem_size: RECORD_BYTES, mem_buffer: null, no_alloc: true });
  const buffers: Pointer[] = [];
  const placed = (tensor: Pointer, data: ArrayBufferView): Pointer => {
    const address = koffi.address(data);
    const skew = address % BUFFER_ALIGNMENT;
    const buffer = bufferAt(address - skew, Number(skew) + data.byteLength);
    buffers.push(buffer);
    place(buffer, tensor, address);
    return tensor;
  };
  try {
    const [first, second] = operands.map(({ type, rows, columns, data }) =>
      placed(newMatrix(context, TENSOR_TYPES[type].id, columns, rows), data),
    ) as [Pointer, Pointer];
    const [output, graph] = [operation(context, first, second), newGraph(context, GRAPH_NODES, false)];
    addToGraph(graph, result ? placed(output, result) : output);
    const status = await compute(backend, graph);
    if (status !== 0) throw new Error(`ggml failed an operation with status ${status}`);
  } finally {
    buffers.forEach(freeBuffer);
    free(context);
    closeBackend(backend);
  }
}

/** Writes a matrix of floats in the type of `target`. */
const cast = (source: Matrix, target: Pick<Matrix, "type" | "data">): Promise<void> =>
  run(copy, [source, { ...source, ...target }]);

/** Adds `scale` times left [rows, rank] times the transpose of right [columns, rank] to `target`. */
export async function addProduct(
  target: Float32Array,
  { left, right, rank, scale }: { left: Float32Array; right: Float32Array; rank: number; scale: number },
): Promise<void> {
  const matrixOf = (data: Float32Array): Matrix => ({ type: "F32", rows: data.length / rank, columns: rank, data });
  const product = new Float32Array(target.length);
  await run(multiply, [matrixOf(right), matrixOf(left)], product);
  for (let index = 0; index < target.length; index++) {
    target[index] = (target[index] as number) + scale * (product[index] as number);
  }
}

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

/** Whether `quantize` takes `from` as it is stored. It always takes F32. */
export const quantizesDirectly = (from: string, to: TensorType): boolean => to === "Q8_0" && from in WIDEN;

export async function quantize(source: Matrix, type: TensorType, target: Uint8Array): Promise<void> {
  // Only Q8_0 has a vector kernel. It is the reference's equal, but may round an exact half the other way.
  if (type === "Q8_0") return cast(source, { type, data: target });
  await quantizeChunk(TENSOR_TYPES[type].id, source.data, target, 0, source.rows, source.columns, null);
}

/** False when the data holds a NaN or an infinity. */
export function isAllFinite(type: TensorType, data: Uint8Array | Float32Array): Promise<boolean> {
  return validateRows(TENSOR_TYPES[type].id, data, data.byteLength);
}
