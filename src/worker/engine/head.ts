import { PADDOCK_KEYS } from "../../checkpoint/gguf-types.js";
import type { Model } from "../llama/model.js";

/** From what the engine gives for a text to the model's own answer: its logits, or its embedding. */
export type Head = (output: Float32Array) => Float32Array;

function embedded(model: Model, key: string): Float32Array | undefined {
  const text = model.metadata(key);
  return text === undefined ? undefined : new Float32Array(Uint8Array.from(Buffer.from(text, "base64")).buffer);
}

function linear(input: Float32Array, weight: Float32Array, bias?: Float32Array): Float32Array {
  return Float32Array.from({ length: weight.length / input.length }, (_, row) =>
    input.reduce(
      (sum, value, column) => sum + value * (weight[row * input.length + column] as number),
      bias?.[row] ?? 0,
    ),
  );
}

function reluHead(values: Float32Array, width: number): Head {
  const [first, second] = [values.subarray(0, width * (width + 1)), values.subarray(width * (width + 1))];
  const apply = (input: Float32Array, layer: Float32Array): Float32Array => {
    const rows = layer.length / (width + 1);
    return linear(input, layer.subarray(0, rows * width), layer.subarray(rows * width));
  };
  return (hidden) =>
    apply(
      apply(hidden, first).map((value) => Math.max(0, value)),
      second,
    );
}

const toUnitLength: Head = (vector) => {
  const length = Math.hypot(...vector) || 1;
  return vector.map((value) => value / length);
};

/** Undefined for a language model. */
export function headOf(model: Model): Head | undefined {
  const [reward, relu] = [embedded(model, PADDOCK_KEYS.rewardHead), embedded(model, PADDOCK_KEYS.reluHead)];
  if (reward) return (hidden) => linear(hidden, reward);
  if (relu) return reluHead(relu, model.hiddenSize);
  if (!model.isEncoder) return undefined;
  return model.metadata(PADDOCK_KEYS.unitLength) === "true" ? toUnitLength : (output) => output;
}
