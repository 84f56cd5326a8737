// The headers of safetensors files, and the plans that are made from their tensors.
import { planWith, samplesNamed, withWeights } from "../fixtures.js";
import { jsonMutation, mutateBytes } from "../mutations.js";

export const samples = samplesNamed(/\.safetensors$/).map(({ kind, bytes }) => ({
  kind,
  bytes: bytes.subarray(0, 8 + Number(bytes.readBigUInt64LE())),
}));

const mutateJson = jsonMutation({
  words: [".weight", ".bias", "lm_head", "model.", "transformer.", ".lora_A", "score", "F16", "I64"],
  members: (random) => ({ dtype: random.pick(["F32", "F16", "BF16", "I64", "F8_E4M3"]), __metadata__: {} }),
});

/** Another shape with offsets that fit it, which gets past the header's own checks. */
function reshaped(json, random) {
  const [tensors, shape] = [
    [...json.matchAll(/\{"dtype"[^{}]*\}/g)],
    random.some(4, () => random.pick([0, 1, 2, 32, 64])),
  ];
  const [dtype, width] = random.pick([
    ["F32", 4],
    ["BF16", 2],
    ["I64", 0],
  ]);
  const tensor = { dtype, shape, data_offsets: [0, shape.reduce((bytes, size) => bytes * size, width)] };
  return Buffer.from(json.replace(random.pick(tensors)?.[0], JSON.stringify(tensor)));
}

export function mutate({ bytes }, random, others) {
  if (random.oneIn(6)) return mutateBytes(bytes, random, others);
  const [json, rest] = [bytes.subarray(8), [random.pick(others).subarray(8)]];
  const header = random.oneIn(3) ? reshaped(json.toString(), random) : mutateJson(json, random, rest);
  return Buffer.concat([Buffer.from(BigUint64Array.of(BigInt(header.length)).buffer), header]);
}

export const run = (input) => planWith(input, withWeights(input.bytes));
