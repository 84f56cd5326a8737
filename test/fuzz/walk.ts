import assert from "node:assert";
import { Matcher } from "../../src/prompt/grammar/matcher.js";
import { toGbnf } from "../../src/prompt/grammar/gbnf.js";
import { Random } from "./random.js";

const MAX_TEXT_BYTES = 80;
/** In frames. The engine has such a limit for each token. */
const MAX_WORK = 200_000;
const CLOSERS = Buffer.from('"]},');

/** Uses a grammar as a worker does. A stand-in for a model writes allowed bytes, and gives the text if it finishes one. */
export function walk(grammar) {
  toGbnf(grammar);
  const [matcher, random, bytes] = [new Matcher(JSON.parse(JSON.stringify(grammar))), new Random(1), []];
  for (let state = matcher.start; bytes.length < MAX_TEXT_BYTES && matcher.work < MAX_WORK;) {
    const [first, stride] = [random.oneIn(3) ? random.pick(CLOSERS) : random.below(256), 2 * random.below(128) + 1];
    let byte;
    for (let tried = 0; tried < 256 && byte === undefined; tried++) {
      if (matcher.step(state, (first + tried * stride) % 256)) byte = (first + tried * stride) % 256;
    }
    if (state.isComplete && (byte === undefined || random.oneIn(10))) {
      const text = Buffer.from(bytes).toString();
      assert(Buffer.from(text).equals(Buffer.from(bytes)), "the text is not UTF-8");
      return text;
    }
    if (byte === undefined) break;
    bytes.push(byte);
    state = matcher.step(state, byte);
  }
  return undefined;
}
