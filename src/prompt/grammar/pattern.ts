import { type AST, RegExpParser } from "@eslint-community/regexpp";
import { LIMITS } from "../../input/limits.js";
import { anyOf, type Expression, repeated } from "./grammar.js";
import { inString } from "./json-text.js";
import { ANY_CHARACTER, characters, type CharacterSet, complement, union } from "./ranges.js";

/** An unanchored pattern must match by here, or the model might never come to it. */
const MAX_LEAD_CHARS = 256;

const SETS: Record<string, CharacterSet> = {
  any: complement(characters("\n", "\r", "\u2028\u2029")),
  digit: characters("09"),
  word: characters("09", "AZ", "az", "_"),
  space: characters("\t\r", "\u2000\u200a", ..." \xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff"),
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

function setOf(node: AST.Node): CharacterSet {
  if (node.type === "Character") return union([[node.value, node.value]]);
  if (node.type === "CharacterClassRange") return union([[node.min.value, node.max.value]]);
  if (node.type !== "CharacterClass" && node.type !== "CharacterSet") throw new Error(`it uses ${node.raw}`);
  const set =
    node.type === "CharacterSet" ? SETS[node.kind] : union(node.elements.flatMap((each) => setOf(each).ranges));
  if (!set) throw new Error(`it uses ${node.raw}`);
  return "negate" in node && node.negate ? complement(set) : set;
}

const one = (set: CharacterSet): Sized => ({ expression: inString(set), min: 1, max: 1 });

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

// Each pattern allows only strings of its format, though not the rarer spellings.
const LEAP_YEAR = String.raw`(\d\d(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)`;
const MONTH_AND_DAY = String.raw`((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)`;
const DATE = String.raw`(\d{4}-${MONTH_AND_DAY}|${LEAP_YEAR}-02-29)`;
const HOUR = String.raw`([01]\d|2[0-3]):[0-5]\d`;
const TIME = String.raw`${HOUR}:[0-5]\d(\.\d{1,6})?(Z|[+-]${HOUR})`;
const OCTET = String.raw`(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)`;
const LABEL = String.raw`[a-z\d]{1,24}(-[a-z\d]{1,16}){0,2}`;
const DOMAIN = String.raw`(${LABEL}\.){1,3}[a-z]{2,12}`;
const URL = String.raw`https?://${DOMAIN}(:\d{2,5})?(/[\w.~+:@-]{0,100}){0,12}(\?[\w.~=&+-]{1,200})?(#[\w-]{1,60})?`;

export const FORMATS: ReadonlyMap<string, string> = new Map([
  ["date", DATE],
  ["time", TIME],
  ["date-time", `${DATE}T${TIME}`],
  [
    "duration",
    String.raw`P(\d{1,4}[YMW]|\d{1,4}D|(\d{1,4}D)?T(\d{1,4}H(\d{1,4}M(\d{1,4}S)?)?|\d{1,4}M(\d{1,4}S)?|\d{1,4}S))`,
  ],
  ["uuid", String.raw`[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}`],
  ["email", String.raw`[\w+-]{1,20}(\.[\w+-]{1,20}){0,2}@${DOMAIN}`],
  ["hostname", `${DOMAIN}|localhost`],
  ["ipv4", String.raw`${OCTET}(\.${OCTET}){3}`],
  ["ipv6", String.raw`[\da-f]{1,4}(:[\da-f]{1,4}){7}`],
  ["uri", URL],
  ["uri-reference", URL],
]);

/** These say nothing about a string's content. */
export const FREE_FORMATS: ReadonlySet<string> = new Set(["password", "binary", "path", "file-path", "directory-path"]);
