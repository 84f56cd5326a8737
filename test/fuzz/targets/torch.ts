// PyTorch's files: the zip, the older layout, and the pickle in each.
import { planWith, readFixture, samplesNamed, withWeights } from "../fixtures.js";
import { mutateBytes, overwriteBytes, textMutation } from "../mutations.js";

const LEGACY = "tiny-reward-2/pytorch_model.bin";
export const samples = [
  { kind: LEGACY, bytes: readFixture("sources/tiny-reward-2.legacy.bin").subarray(0, 8000) },
  { kind: "tiny-gpt2/pytorch_model.bin", bytes: readFixture("sources/tiny-gpt2.bin") },
  ...samplesNamed(/\.bin$/),
];

const GLOBALS = ["collections\nOrderedDict", "torch\nLongStorage", "torch._utils\n_rebuild_parameter"];
const mutateInstructions = textMutation({
  encoding: "latin1",
  words: [
    ..."(N}])tRQabesu.\x85\x86\x87\x88\x93\x94",
    ...["K\x00", "K\x01", "J\xff\xff\xff\xff", "J\xff\xff\xff\x7f", "\x8a\x00", "\x8a\x07\xff\xff\xff\xff\xff\xff\x0f"],
    ...["G\x7f\xf8\0\0\0\0\0\0", "U\x07storage", "q\x00", "h\x00", "h\x03", "h\x09", "h\x00h\x00\x86q\x00"],
    ...GLOBALS.map((name) => `c${name}\n`),
  ],
  brackets: [
    ["(", "t"],
    ["]", "a"],
    ["", "\x85"],
    ["}N", "s"],
  ],
});

/** Changes the operand of a small number or a memo's index: a size, a stride, an offset or a shared part. */
function renumbered(bytes, random, end) {
  const at = bytes.indexOf(random.pick([..."KKMh"]), random.below(end));
  return overwriteBytes(bytes, random, [at + 1, at + 2]);
}

export function mutate({ kind, bytes }, random, others) {
  const pickleEnd = kind === LEGACY ? bytes.length : Math.max(0, bytes.indexOf("PK\x03\x04", 4));
  if (random.oneIn(3)) return renumbered(bytes, random, pickleEnd);
  if (random.oneIn(8)) return mutateBytes(bytes, random, others);
  if (kind === LEGACY) return mutateInstructions(bytes, random, [samples[0].bytes]);
  const directory = [bytes.indexOf("PK\x01\x02"), bytes.length];
  return overwriteBytes(bytes, random, random.pick([[0, pickleEnd], directory, [bytes.length - 100, bytes.length]]));
}

export const run = (input) => planWith(input, input.kind === LEGACY ? withWeights(input.bytes) : undefined);
