// GGUF headers, and the summary that is made of one.
import { TENSOR_TYPES } from "../../../src/checkpoint/gguf-types.js";
import { planGguf } from "../../../src/checkpoint/gguf/plan.js";
import { layOutGguf } from "../../../src/worker/convert/gguf-header.js";
import { planWith, readerOf, requireSane, samplesNamed, withWeights } from "../fixtures.js";
import { mutateBytes, ODD_INTEGERS, ODD_NUMBERS, ODD_TEXTS } from "../mutations.js";

const configs = samplesNamed(/^config\.json$/);
const plans = new Map(await Promise.all(configs.map(async (config) => [config.kind, await planWith(config)])));
export const samples = [...plans].map(([kind, { header }]) => ({ kind, bytes: header }));

const KEYS = ["general.alignment", "general.type", "general.file_type", "split.no", "split.count", "__proto__"];
const OWN_KEYS = ["ssm.inner_size", "ssm.state_size", "wkv.head_size", "pooling_type", "attention.key_length"];

function oddValue(random) {
  const number = () => random.pick([...ODD_NUMBERS, NaN, Infinity, -Infinity]);
  const bytes = Buffer.from(BigInt64Array.of(random.pick(ODD_INTEGERS)).buffer);
  return random.pick([
    { type: "u32", value: number() >>> 0 },
    { type: "f32", value: number() },
    { type: "bool", value: random.oneIn(2) },
    { type: "string", value: random.pick([...ODD_TEXTS, "adapter", "rwkv7", "clip"]) },
    { type: random.pick(["i32[]", "f32[]"]), value: random.some(3, number) },
    { type: "string[]", value: random.some(3, () => random.pick(ODD_TEXTS)) },
    { type: "encoded", bytes: Buffer.concat([Buffer.of(10 + random.below(3), 0, 0, 0), bytes]) },
  ]);
}

/** A header that is well formed, and says something odd. */
function rewritten({ metadata, entries }, random) {
  const own = OWN_KEYS.map((key) => `${metadata["general.architecture"].value}.${key}`);
  const changes = random.some(3, () => [random.pick([...Object.keys(metadata), ...KEYS, ...own]), oddValue(random)]);
  const at = random.below(entries.length);
  const change = random.pick([
    {},
    {},
    { name: random.pick([...ODD_TEXTS, random.pick(entries).name]) },
    { shape: random.some(5, () => random.pick([0, 1, 32, 256, 65_536])).slice(0, 3) },
    { type: random.pick(Object.keys(TENSOR_TYPES)), shape: [256] },
  ]);
  const tensors = entries.with(at, { ...entries[at], ...change });
  return layOutGguf({ ...metadata, ...Object.fromEntries(changes) }, random.oneIn(9) ? [tensors[at]] : tensors).header;
}

export const mutate = ({ kind, bytes }, random, others) =>
  random.oneIn(2) ? rewritten(plans.get(kind), random) : mutateBytes(bytes, random, others);

export async function run({ bytes }) {
  requireSane((await planGguf(readerOf({ "m.gguf": bytes }, { "m.gguf": withWeights(bytes) }))).summary);
}
