import { PaddockError } from "../../common/errors.js";
import { llama, type Pointer } from "./api.js";
import { startBackend, takeNativeErrors } from "./backend.js";
import type { Params } from "./structs.js";

const LOAD_MODE_NONE = 0;
/** With no layers there but a device listed, libllama would still send it large batches. */
const CPU_ONLY = { n_gpu_layers: 0, devices: new BigUint64Array(1) };

export class Model {
  /** `pointer` may come from another thread, whose `Model` then stays the owner. */
  constructor(readonly pointer: Pointer) {}

  static load(path: string, overrides: Params = {}): Model {
    startBackend();
    const pointer = llama.modelLoad(path, { ...llama.modelDefaults(), ...CPU_ONLY, ...overrides });
    if (!pointer) {
      throw new PaddockError(
        "corrupt_model",
        `libllama cannot load ${path}: ${takeNativeErrors()}. If the file was damaged or deleted, submit the model again.`,
      );
    }
    return new Model(pointer);
  }

  /** Has the loader check every key, token and tensor shape, without bringing the weights into memory. */
  static testLoad(path: string): { layers: number } {
    const model = Model.load(path, { no_alloc: true, load_mode: LOAD_MODE_NONE, use_extra_bufts: false });
    const { layers } = model;
    model.free();
    return { layers };
  }

  /** The output counts as one. */
  get layers(): number {
    return llama.modelLayers(this.pointer) + 1;
  }

  get heads(): number {
    return llama.modelHeads(this.pointer);
  }

  get hiddenSize(): number {
    return llama.modelHiddenSize(this.pointer);
  }

  get contextTokens(): number {
    return llama.modelContextTokens(this.pointer);
  }

  metadata(key: string): string | undefined {
    const bytes = llama.modelMetadata(this.pointer, key, null, 0);
    if (bytes < 0) return undefined;
    const buffer = Buffer.alloc(bytes + 1);
    llama.modelMetadata(this.pointer, key, buffer, buffer.length);
    return buffer.toString("utf8", 0, bytes);
  }

  free(): void {
    llama.modelFree(this.pointer);
  }
}
