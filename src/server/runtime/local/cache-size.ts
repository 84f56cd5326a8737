import type { LlamaSpec } from "../runtime.js";

export function withCache(spec: LlamaSpec, cacheBytes: number = spec.options.cacheBytes): LlamaSpec {
  const memoryBytes = spec.memoryBytes - spec.options.cacheBytes + cacheBytes;
  return { ...spec, options: { ...spec.options, cacheBytes }, memoryBytes };
}

/** A conversation that falls out of the cache costs a whole prompt, so a machine with memory to spare keeps more. */
export function roomyCacheBytes(spec: LlamaSpec, capacityBytes: number, roomBytes: number): number {
  const least = spec.options.cacheBytes;
  const most = Math.min(4 * least, capacityBytes / 16, least + (roomBytes - spec.memoryBytes) / 8);
  return Math.max(least, Math.floor(most));
}
