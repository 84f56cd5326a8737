import koffi from "koffi";
import { ggml, type Pointer } from "./api.js";

const DEVICE_TYPE_CPU = 0;
/** Threads spin for about 5 ms after a batch: until the next one, but not far into another process's slice. */
const POLL_LEVEL = 2;

const NEW = koffi.proto("void *", ["ggml_threadpool_params *"]);
const FREE = koffi.proto("void", ["void *"]);

/** The CPU back end is chosen at run time, so its functions are looked up through its registry. */
function cpuFunction(name: string): Pointer {
  return ggml.backendFunction(ggml.deviceBackend(ggml.deviceOfType(DEVICE_TYPE_CPU)), name);
}

/**
 * Without one, every batch starts new threads. If HTTP is using a core just then, two land on the same one, and spin
 * at each other until the system moves one.
 */
export class ThreadPool {
  readonly pointer: Pointer;

  constructor(threads: number) {
    const params = {
      cpumask: Array(512).fill(false),
      n_threads: threads,
      prio: 0,
      poll: POLL_LEVEL,
      strict_cpu: false,
      paused: false,
    };
    this.pointer = koffi.call(cpuFunction("ggml_threadpool_new"), NEW, params) as Pointer;
  }

  free(): void {
    koffi.call(cpuFunction("ggml_threadpool_free"), FREE, this.pointer);
  }
}
