// Each mutation takes bytes, a `Random` and the target's other samples, and returns new bytes.

/** Enough for work that grows with the square of its input to look like a hang. */
export const MAX_INPUT_BYTES = 1 << 20;

const POWERS = [7n, 8n, 15n, 16n, 20n, 24n, 31n, 32n, 40n, 53n, 63n, 64n].map((bits) => 1n << bits);
export const ODD_INTEGERS = [0n, 1n, 2n, 3n, 4n, 9n, 32n, 1000n, -1n, ...POWERS, ...POWERS.map((power) => power - 1n)];
export const ODD_NUMBERS = [...ODD_INTEGERS.map(Number), 0.5, -0.5, 1e-7, 5e-324, 1e21, 1e308, -1e308];
export const ODD_TEXTS = [
  ...["", " ", "\n", "\r", "\r\n", "\t", "\0", "\\", '"', "'", "%", "$&", "..", "/", "(", "(a*)*b", "\x1b["],
  ...["é", "ß", "İ", "ﷺ", "😀", "\u0301\u0316", "\u2028", "\ufeff", "\ud800", "\\ud800"],
  ...["__proto__", "constructor", "toString", "length", "null", "NaN"],
];

/** Mostly a few, and now and then as many as fit. */
const repeats = (random, length) => random.size(random.oneIn(12) ? MAX_INPUT_BYTES / Math.max(1, length) : 150);

/** Keeps the length, so that offsets stay right. The range may start before a short input does. */
export function overwriteBytes(bytes, random, [from, to] = [0, bytes.length]) {
  const start = Math.max(0, from);
  const [copy, at] = [Buffer.from(bytes), start + random.below(to - start)];
  const way = random.below(4);
  if (way === 0) copy[at] ^= 1 << random.below(8);
  else if (way === 1) copy[at] += random.below(9) - 4;
  else {
    const value = Buffer.from(BigInt64Array.of(random.pick(ODD_INTEGERS)).buffer);
    const part = value.subarray(0, random.pick([1, 2, 4, 8]));
    (random.oneIn(4) ? part.reverse() : part).copy(copy, Math.min(at, copy.length));
  }
  return copy;
}

export function mutateBytes(bytes, random, samples) {
  if (random.oneIn(2)) return overwriteBytes(bytes, random);
  const [at, length, other] = [random.below(bytes.length + 1), random.size(256), random.pick(samples)];
  const [before, part, after] = [bytes.subarray(0, at), bytes.subarray(at, at + length), bytes.subarray(at + length)];
  const pieces = random.pick([
    () => [before],
    () => [before, after],
    () => [before, Buffer.from(random.some(8, () => random.below(256))), part, after],
    () => [before, other.subarray(random.below(other.length)).subarray(0, length), after],
    () => [before, Buffer.alloc(part.length * repeats(random, part.length), part.length > 0 ? part : 0), after],
  ]);
  return Buffer.concat(pieces());
}

const TOKEN = /\w+|\s+|[^]/gu;

/** Edits whole tokens, with the format's own `words`, and nests a stretch in its `brackets`. */
export function textMutation({ words = [], brackets = [["(", ")"]], encoding = "utf8" }) {
  return (bytes, random, samples) => {
    const text = bytes.toString(encoding);
    const boundary = (from) => {
      const start = Math.max(0, from - 20);
      const tokens = [...text.slice(start, from + 1).matchAll(TOKEN)];
      return from >= text.length ? text.length : start + tokens.at(-1).index;
    };
    const from = boundary(random.below(text.length + 1));
    const to = Math.max(from, boundary(from + random.size(random.oneIn(8) ? text.length : 12)));
    const part = text.slice(from, to);
    const word = () => random.pick(words.length === 0 || random.oneIn(4) ? ODD_TEXTS : words);
    const repeated = (unit) => unit.repeat(repeats(random, unit.length));
    const edit = random.pick([
      () => "",
      word,
      () => word() + part,
      () => word() + word() + part,
      () => part.replace(/\d+|$/, String(random.pick(random.oneIn(2) ? ODD_INTEGERS : ODD_NUMBERS))),
      () => repeated(part),
      () => repeated(word()) + part,
      () => {
        const other = random.pick(samples).toString(encoding);
        return other.slice(random.below(other.length)).slice(0, random.size(200));
      },
      () => {
        const [open, close] = random.pick(brackets);
        const depth = repeats(random, open.length + close.length);
        return open.repeat(depth) + part + close.repeat(depth);
      },
    ]);
    return Buffer.from(text.slice(0, from) + edit() + text.slice(to), encoding);
  };
}

/** A holder and one of its keys, by a random descent, so that a long list does not crowd out the rest. */
function placeIn(root, random) {
  for (let [holder, key] = [root, "value"]; ;) {
    const value = holder[key];
    const keys = typeof value === "object" && value !== null ? Object.keys(value) : [];
    if (keys.length === 0 || random.oneIn(holder === root ? 12 : 5)) return [holder, key];
    [holder, key] = [value, random.pick(keys)];
  }
}

const define = (holder, key, value) =>
  Object.defineProperty(holder, key, { value, enumerable: true, writable: true, configurable: true });

/** Stands for text that is nested too deeply for `JSON.stringify` to write. */
const RAW = "<raw JSON>";

/**
 * Edits the tree, so that the result is still JSON. `members(random)` gives keys and values that the format knows, and
 * `words` go into strings.
 */
export function jsonMutation({ members = () => ({}), words = [], brackets = [] } = {}) {
  const asText = textMutation({ words });
  const nestings = [["[", "]"], ['{"a":', "}"], ...brackets];
  function mutate(bytes, random, samples) {
    const root = { value: JSON.parse(bytes) };
    const [holder, key] = placeIn(root, random);
    const old = holder[key];
    let raw = "";
    const odd = () =>
      random.pick(random.pick([ODD_NUMBERS, ODD_TEXTS, [null, true, false, [], {}, [[]], [null], { toString: 1 }]]));
    const borrowed = () => {
      const [from, name] = placeIn({ value: JSON.parse(random.pick(samples)) }, random);
      return [name, from[name]];
    };
    const alike = () => {
      if (typeof old === "string") return asText(Buffer.from(old), random, samples).toString();
      if (typeof old === "number") return random.pick([old + 1, old - 1, 2 * old, random.pick(ODD_NUMBERS)]);
      if (typeof old === "boolean") return !old;
      return Array.isArray(old) ? old.toSpliced(random.below(old.length + 1), random.below(2), odd()) : odd();
    };
    const add = (member) => {
      const record = [old, holder].find((value) => value && Object.getPrototypeOf(value) === Object.prototype);
      if (record && member) define(record, ...member);
    };
    const edits = [
      () => (holder[key] = odd()),
      ...Array(3).fill(() => (holder[key] = alike())),
      ...Array(3).fill(() => add(random.pick(Object.entries(members(random))) ?? borrowed())),
      () => add(random.oneIn(2) ? borrowed() : [random.pick(ODD_TEXTS), odd()]),
      () => add([asText(Buffer.from(key), random, samples).toString(), structuredClone(old)]),
      () => (holder[key] = borrowed()[1]),
      () => (Array.isArray(holder) ? holder.splice(key, 1) : delete holder[key]),
      () => {
        const [text, [open, close]] = [JSON.stringify(old), random.pick(nestings)];
        if (random.oneIn(2)) {
          const depth = repeats(random, open.length + close.length);
          raw = open.repeat(depth) + text + close.repeat(depth);
        } else {
          const item = Array.isArray(old) && old.length > 0 ? JSON.stringify(random.pick(old)) : text;
          const items = Array(repeats(random, item.length + 10)).fill(item);
          const isList = Array.isArray(old) || random.oneIn(2);
          raw = isList ? `[${items}]` : `{${items.map((each, index) => `"${index}":${each}`)}}`;
        }
        holder[key] = RAW;
      },
    ];
    random.pick(edits)();
    return Buffer.from(JSON.stringify(root.value ?? null).replace(`"${RAW}"`, () => raw));
  }
  return (bytes, random, samples) => {
    try {
      return (random.oneIn(25) ? asText : mutate)(bytes, random, samples);
    } catch (error) {
      // An earlier mutation has left what is no longer JSON, or is too deep to write.
      if (error instanceof SyntaxError || error instanceof RangeError) return asText(bytes, random, samples);
      throw error;
    }
  };
}

/** Applies `mutation` to one line. */
export const lineMutation = (mutation) => (bytes, random, samples) => {
  const linesOf = (each) => each.toString().split("\n");
  const [lines, others] = [linesOf(bytes), linesOf(random.pick(samples)).map((line) => Buffer.from(line))];
  const at = random.below(lines.length);
  return Buffer.from(lines.with(at, mutation(Buffer.from(lines[at]), random, others)).join("\n"));
};
