import { statSync } from "node:fs";
import prettyBytes from "pretty-bytes";
import { toFailure } from "../../errors/errors.js";
import type { Gpu, Placement } from "../../protocol/devices.js";
import { listGpus, startBackend } from "./backend.js";
import { LlamaModel } from "./model.js";

/** For a GPU's compute buffers and its driver. */
const RESERVE_BYTES = 768e6;

/** `bytes` is the weights and the KV pool, which are spread about evenly over the layers. */
export function fitLayers(gpus: readonly Gpu[], layers: number, bytes: number): Placement {
  if (gpus.length === 0) return { gpuLayers: 0, layers };
  const room = gpus.reduce((sum, gpu) => sum + Math.max(0, gpu.freeBytes - RESERVE_BYTES), 0);
  if (bytes <= room) return { gpuLayers: layers, layers };
  const reason = `it needs ${prettyBytes(bytes)}, and the GPU can spare ${prettyBytes(room)}`;
  return { gpuLayers: Math.floor((layers * room) / bytes), layers, reason };
}

/** The fit is an estimate, and other programs use the GPU too, so a failure halves the layers, down to none. */
export async function withFewerLayers<T>(first: Placement, attempt: (placement: Placement) => Promise<T>): Promise<T> {
  try {
    return await attempt(first);
  } catch (error) {
    if (first.gpuLayers === 0) throw error;
    const reason = `with ${first.gpuLayers} there, ${toFailure(error).message.replace(/\.$/, "")}`;
    return withFewerLayers({ ...first, gpuLayers: first.gpuLayers >> 1, reason }, attempt);
  }
}

/** Loads a model with as many layers on the GPU as fit, and has `prepare` make its contexts. The caller frees it. */
export function loadPlaced<T>(
  path: string,
  poolBytes: number,
  prepare: (model: LlamaModel, placement: Placement) => Promise<T>,
): Promise<T> {
  startBackend();
  const gpus = listGpus();
  // Counting the layers first means reading the vocabulary twice, which only a fit to a GPU is worth.
  const fitted =
    gpus.length > 0
      ? fitLayers(gpus, LlamaModel.testLoad(path), statSync(path).size + poolBytes)
      : { gpuLayers: 0, layers: 0 };
  return withFewerLayers(fitted, async (placement) => {
    const model = LlamaModel.load(
      path,
      placement.gpuLayers > 0 ? { devices: null, n_gpu_layers: placement.gpuLayers } : {},
    );
    try {
      return await prepare(model, { ...placement, layers: model.layers });
    } catch (error) {
      model.free();
      throw error;
    }
  });
}
