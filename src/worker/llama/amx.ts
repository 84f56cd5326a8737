// Intel's matrix units make ggml much faster, but its kernels for them fail on some graphs and shapes.
import koffi from "koffi";
import { ARCHITECTURES } from "../../checkpoint/architectures/index.js";
import { TENSOR_TYPES, VALUE_TYPE_IDS } from "../../checkpoint/gguf-types.js";
import { bindBase, llama, type Pointer } from "./api.js";
import { withoutErrorLog } from "./backend.js";
import type { Params } from "./structs.js";

/** Others, such as Mamba and DeepSeek, multiply batched or strided inputs, on which ggml aborts or reads past a matrix. */
const TESTED_ARCHITECTURES = new Set([...ARCHITECTURES.values()].map(({ name }) => name));
/** With quantized rows of just one tile, ggml adds the product to memory that it never cleared. */
const TILE_COLUMNS = 32;
const QUANTIZED_TYPES = new Set<number>(
  Object.values(TENSOR_TYPES).flatMap(({ id, blockElements }) => (blockElements > 1 ? [id] : [])),
);

type Lookup<Result> = (header: Pointer, index: number) => Result;
const gguf = {
  open: bindBase<(path: string, params: Params) => Pointer | null>(
    "void *gguf_init_from_file(const char *, gguf_init_params)",
  ),
  free: bindBase<(header: Pointer) => void>("void gguf_free(void *)"),
  findKey: bindBase<(header: Pointer, key: string) => number>("int64_t gguf_find_key(void *, const char *)"),
  valueType: bindBase<Lookup<number>>("int gguf_get_kv_type(void *, int64_t)"),
  text: bindBase<Lookup<string>>("const char *gguf_get_val_str(void *, int64_t)"),
  tensorCount: bindBase<(header: Pointer) => number>("int64_t gguf_get_n_tensors(void *)"),
  tensorType: bindBase<Lookup<number>>("int gguf_get_tensor_type(void *, int64_t)"),
  tensorSizes: bindBase<Lookup<Pointer>>("void *gguf_get_tensor_ne(void *, int64_t)"),
};

function architectureOf(header: Pointer): string {
  const key = gguf.findKey(header, "general.architecture");
  return key >= 0 && gguf.valueType(header, key) === VALUE_TYPE_IDS.string ? gguf.text(header, key) : "";
}

function hasRowsOfOneTile(header: Pointer): boolean {
  return Array.from({ length: gguf.tensorCount(header) }).some(
    (_, tensor) =>
      QUANTIZED_TYPES.has(gguf.tensorType(header, tensor)) &&
      koffi.decode(gguf.tensorSizes(header, tensor), "int64_t") === TILE_COLUMNS,
  );
}

/** Call after `startBackend`, which chooses the CPU's kernels. */
export const hasAmx = (): boolean => llama.systemInfo().includes("AMX_INT8 = 1");

/** False for a file that cannot be read, whose fault the loader names. */
export function suitsAmx(path: string): boolean {
  const header = withoutErrorLog(() => gguf.open(path, { no_alloc: true, ctx: null }));
  if (!header) return false;
  try {
    return TESTED_ARCHITECTURES.has(architectureOf(header)) && !hasRowsOfOneTile(header);
  } finally {
    gguf.free(header);
  }
}
