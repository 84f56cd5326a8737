import { PaddockError } from "../../errors/errors.js";

export function notANumber(): PaddockError {
  return new PaddockError(
    "corrupt_model",
    "The model computed NaN. Its weights overflow: try another quantization, such as F32.",
  );
}

/** The ids of the `count` largest values, largest first. Ties go to the lower id, and -Infinity is never chosen. */
export function largest(values: Float32Array, count: number): number[] {
  const byValue = (a: number, b: number): number => (values[b] as number) - (values[a] as number) || a - b;
  let ids: number[] = [];
  let floor = -Infinity;
  for (let id = 0; id < values.length && count > 0; id++) {
    if ((values[id] as number) > floor && ids.push(id) >= 2 * count) {
      ids = ids.sort(byValue).slice(0, count);
      floor = values[ids[count - 1] as number] as number;
    }
  }
  return ids.sort(byValue).slice(0, count);
}

export function maximum(logits: Float32Array): number {
  let max = -Infinity;
  for (let id = 0; id < logits.length; id++) if ((logits[id] as number) > max) max = logits[id] as number;
  if (!Number.isFinite(max)) throw notANumber();
  return max;
}

/** Subtract it from a logit to get a log-probability. */
export function logSumExp(logits: Float32Array): number {
  const max = maximum(logits);
  let sum = 0;
  for (let id = 0; id < logits.length; id++) sum += Math.exp((logits[id] as number) - max);
  return max + Math.log(sum);
}
