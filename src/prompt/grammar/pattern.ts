import { type AST, RegExpParser } from "@eslint-community/regexpp";
import { LIMITS } from "../../input/limits.js";
import { anyOf, type Characters, characters, complement, type Expression } from "./grammar.js";
import { ANY_CHARACTER, repeated, union } from "./grammar.js";
import { inString } from "./json-text.js";

/** An unanchored pattern must match by here, or the model might never come to it. */
const MAX_LEAD_CHARS = 256;

const SETS: Record<string, Characters> = {
  any: complement(characters("\n", "\r", "\u2028\u2029")),
  digit: characters("09"),
  word: characters("09", "AZ", "az", "_"),
  space: characters(
    "\t\r",
    " ",
    "\xa0",
    "\u1680",
    "\u2000\u200a",
    "\u2028\u2029",
    "\u202f",
    "\u205f",
    "\u3000",
    "\ufeff",
  ),
};

/** In characters. */
export interface Length {
  min: number;
  max: number;
}

/** Part of a string's content. */
interface Sized extends Length {
  expression: Expression;
  /** The one character that it repeats. */
  runOf?: Sized;
}

const total = (parts: Sized[], key: "min" | "max"): number => parts.reduce((sum, part) => sum + part[key], 0);

function setOf(node: AST.Node): Characters {
  if (node.type === "Character") return union([[node.value, node.value]]);
  if (node.type === "CharacterClassRange") return union([[node.min.value, node.max.value]]);
  if (node.type !== "CharacterClass" && node.type !== "CharacterSet") throw new Error(`it uses ${node.raw}`);
  const set =
    node.type === "CharacterSet" ? SETS[node.kind] : union(node.elements.flatMap((each) => setOf(each).ranges));
  if (!set) throw new Error(`it uses ${node.raw}`);
  return "negate" in node && node.negate ? complement(set) : set;
}

const one = (set: Characters): Sized => ({ expression: inString(set), min: 1, max: 1 });

const times = (part: Sized, min: number, max: number): Sized => ({
  expression: repeated(part.expression, min, max),
  min: part.min * min,
  max: part.max * max || 0,
  runOf: part.min === 1 && part.max === 1 ? part : undefined,
});

const choice = (options: Sized[]): Sized => ({
  expression: anyOf(...options.map(({ expression }) => expression)),
  min: Math.min(...options.map(({ min }) => min)),
  max: Math.max(...options.map(({ max }) => max)),
});

const sequence = (parts: Sized[]): Sized => ({
  expression: parts.map(({ expression }) => expression),
  min: total(parts, "min"),
  max: total(parts, "max"),
});

function element(node: AST.Element): Sized {
  if (node.type === "Quantifier") return times(element(node.element), node.min, node.max);
  if (node.type === "CapturingGroup" || (node.type === "Group" && !node.modifiers)) {
    return choice(node.alternatives.map(({ elements }) => sequence(elements.map(element))));
  }
  return one(setOf(node));
}

/** Keeps to a length by narrowing the runs of single characters, which share what room there is. */
function narrowed(parts: Sized[], length: Length): Sized {
  const runs = parts.filter(({ runOf, min, max }) => runOf && min < max);
  const fixed = parts.filter((part) => !runs.includes(part));
  let lacking = Math.max(0, length.min - total(parts, "min"));
  // Infinity less Infinity is NaN, which as a limit would allow any number.
  let room = length.max === Infinity ? Infinity : length.max - total(fixed, "max") - total(runs, "min") - lacking;
  const fitted = new Map<Sized, Sized>();
  for (const [index, run] of runs.toSorted((a, b) => a.max - a.min - (b.max - b.min) || 0).entries()) {
    const shareOf = (amount: number): number => Math.ceil(amount / (runs.length - index));
    const min = Math.min(run.max, run.min + shareOf(lacking));
    const max = Math.min(run.max, min + Math.max(0, shareOf(room)));
    lacking -= min - run.min;
    if (room < Infinity) room -= max - min;
    fitted.set(run, times(run.runOf as Sized, min, max));
  }
  const whole = sequence(parts.map((part) => fitted.get(part) ?? part));
  if (whole.min < length.min || whole.max > length.max) throw new Error("its length cannot be kept within the limits");
  return whole;
}

/** Python's patterns escape signs such as "-", which JavaScript's Unicode mode refuses. */
export const inUnicodeMode = (pattern: string): string =>
  pattern.replace(/\\(.)/gsu, (escape, sign: string) =>
    /\w/.test(sign) ? escape : `\\u{${(sign.codePointAt(0) as number).toString(16)}}`,
  );

/** The content of strings that match, and have that length. It throws the reason where it cannot. */
export function matching(pattern: string, length: Length): Expression {
  if (pattern.length > LIMITS.patternChars) throw new Error(`it is longer than ${LIMITS.patternChars} characters`);
  const strict = inUnicodeMode(pattern);
  const { alternatives } = new RegExpParser().parsePattern(strict, 0, strict.length, { unicode: true });
  const options = alternatives.map(({ elements }) => {
    const [starts, ends] = [elements[0]?.raw === "^", elements.at(-1)?.raw === "$"];
    const parts = elements.slice(Number(starts), ends ? -1 : undefined).map(element);
    const anything = (max: number): Sized => times(one(ANY_CHARACTER), 0, max);
    return narrowed(
      [...(starts ? [] : [anything(MAX_LEAD_CHARS)]), ...parts, ...(ends ? [] : [anything(Infinity)])],
      length,
    );
  });
  return choice(options).expression;
}
