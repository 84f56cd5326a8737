import koffi from "koffi";
import { TENSOR_TYPES } from "../../common/checkpoint/gguf-types.js";
import { bind, bindAsync, ggml, libraries, type Pointer } from "./api.js";
import { startBackend } from "./backend.js";
import type { Params } from "./structs.js";

const DEVICE_CPU = 0;
/** For the graph and the tensors' own records. */
const OVERHEAD_BYTES = 1 << 20;
const SET_THREADS = koffi.proto("void", ["void *", "int"]);

const base = <Signature>(declaration: string): Signature => bind<Signature>(declaration, libraries.base);
const init = base<(params: Params) => Pointer>("void *ggml_init(ggml_init_params)");
const free = base<(context: Pointer) => void>("void ggml_free(void *)");
const newMatrix = base<(context: Pointer, type: number, columns: number, rows: number) => Pointer>(
  "void *ggml_new_tensor_2d(void *, int, int64_t, int64_t)",
);
const dataOf = base<(tensor: Pointer) => Pointer>("void *ggml_get_data(void *)");
const multiply = base<(context: Pointer, right: Pointer, left: Pointer) => Pointer>(
  "void *ggml_mul_mat(void *, void *, void *)",
);
const newGraph = base<(context: Pointer) => Pointer>("void *ggml_new_graph(void *)");
const addToGraph = base<(graph: Pointer, tensor: Pointer) => void>("void ggml_build_forward_expand(void *, void *)");
const openBackend = base<(device: Pointer, options: null) => Pointer>(
  "void *ggml_backend_dev_init(void *, const char *)",
);
const closeBackend = base<(backend: Pointer) => void>("void ggml_backend_free(void *)");
const compute = bindAsync<number>("int ggml_backend_graph_compute(void *, void *)");

/** Adds `scale` times left [rows, rank] times the transpose of right [columns, rank] to `target`, on one thread. */
export async function addProduct(
  target: Float32Array,
  { left, right, rank, scale }: { left: Float32Array; right: Float32Array; rank: number; scale: number },
): Promise<void> {
  startBackend();
  const device = ggml.deviceOfType(DEVICE_CPU);
  const backend = openBackend(device, null);
  koffi.call(ggml.backendFunction(ggml.deviceBackend(device), "ggml_backend_set_n_threads"), SET_THREADS, backend, 1);
  const context = init({
    mem_size: left.byteLength + right.byteLength + target.byteLength + OVERHEAD_BYTES,
    mem_buffer: null,
    no_alloc: false,
  });
  const valuesOf = (tensor: Pointer, length: number): Float32Array =>
    new Float32Array(koffi.view(dataOf(tensor), 4 * length));
  const matrixOf = (values: Float32Array): Pointer => {
    const matrix = newMatrix(context, TENSOR_TYPES.F32.id, rank, values.length / rank);
    valuesOf(matrix, values.length).set(values);
    return matrix;
  };
  try {
    const [product, graph] = [multiply(context, matrixOf(right), matrixOf(left)), newGraph(context)];
    addToGraph(graph, product);
    const status = await compute(backend, graph);
    if (status !== 0) throw new Error(`ggml failed a matrix product with status ${status}`);
    const values = valuesOf(product, target.length);
    for (let index = 0; index < target.length; index++) {
      target[index] = (target[index] as number) + scale * (values[index] as number);
    }
  } finally {
    free(context);
    closeBackend(backend);
  }
}
