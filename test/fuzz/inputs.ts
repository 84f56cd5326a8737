// A target has `samples`, each a `kind` and its `bytes`; `mutate(input, random, samples)`, which gives new bytes; and
// `run(input)`, which may throw only a `PaddockError`. `maxBytes` is the product's own limit, where that is lower.
import { PaddockError } from "../../src/errors/errors.js";
import { MAX_INPUT_BYTES } from "./mutations.js";
import { Random } from "./random.js";

const MAX_KEPT = 500;

export const toFile = ({ kind, bytes }) => Buffer.concat([Buffer.from(`${kind}\n`), bytes]);

export function fromFile(file) {
  const end = file.indexOf("\n");
  return { kind: file.toString("utf8", 0, end), bytes: file.subarray(end + 1) };
}

/** Empty if the input is accepted, or has its `refusal`, or its `fault`. */
export async function outcomeOf(target, input) {
  try {
    await target.run(input);
    return {};
  } catch (error) {
    if (error instanceof PaddockError && error.code !== "internal") return { refusal: error.message };
    return { fault: String(error?.stack ?? error) };
  }
}

/** Mutates the samples, and the earlier inputs that were accepted or were refused in a new way. */
export class Inputs {
  kept = [];
  refusals = new Set();

  constructor(target, seed) {
    this.target = target;
    this.random = new Random(seed);
    this.kinds = new Map();
    for (const { kind, bytes } of target.samples) this.kinds.set(kind, [...(this.kinds.get(kind) ?? []), bytes]);
    this.allBytes = target.samples.map(({ bytes }) => bytes);
    this.maxKeptBytes = 2 * Math.max(...this.allBytes.map(({ length }) => length)) + 2000;
  }

  next() {
    const { target, random } = this;
    const kind = random.pick([...this.kinds.keys()]);
    let input =
      this.kept.length > 0 && random.oneIn(3)
        ? random.pick(this.kept)
        : { kind, bytes: random.pick(this.kinds.get(kind)) };
    for (let left = random.size(4); left > 0 && input.bytes.length <= this.maxKeptBytes; left--) {
      const bytes = target.mutate(input, random, random.oneIn(2) ? this.kinds.get(input.kind) : this.allBytes);
      input = { kind: input.kind, bytes: bytes.subarray(0, target.maxBytes ?? MAX_INPUT_BYTES) };
    }
    return input;
  }

  learn(input, { refusal, fault }) {
    const wording = refusal?.replace(/(["']).*\1|\(.*\)|\S*[^\sa-z]\S*/gs, "").slice(0, 200);
    if (fault || input.bytes.length > this.maxKeptBytes || this.refusals.has(wording)) return;
    if (refusal && this.refusals.size < 10 * MAX_KEPT) this.refusals.add(wording);
    else if (refusal || !this.random.oneIn(5)) return;
    this.kept[this.kept.length < MAX_KEPT ? this.kept.length : this.random.below(MAX_KEPT)] = input;
  }
}
