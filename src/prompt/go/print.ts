// Go's fmt, strconv.Quote and encoding/json.
import { replaceEach, requireSize, sizeGuard } from "./budget.js";
import { ESCAPED } from "./lexer.js";
import { sortedEntries, Struct, typeOf, type Value } from "./values.js";

const SHORT_ESCAPES = new Map(Object.entries(ESCAPED).map(([letter, character]) => [character, letter]));

export const UNPRINTABLE = String.raw`[^\p{L}\p{M}\p{N}\p{P}\p{S} ]`;
export const hex = (character: string, digits: number): string =>
  (character.codePointAt(0) as number).toString(16).padStart(digits, "0");

function escaped(character: string): string {
  const short = `"\\`.includes(character) ? character : SHORT_ESCAPES.get(character);
  if (short) return `\\${short}`;
  if (character < "\x80") return `\\x${hex(character, 2)}`;
  return character.length === 1 ? `\\u${hex(character, 4)}` : `\\U${hex(character, 8)}`;
}

export const quote = (text: string): string =>
  `"${replaceEach(text, new RegExp(String.raw`["\\]|${UNPRINTABLE}`, "gu"), escaped)}"`;

const exponential = (value: number, digits?: number): string =>
  value.toExponential(digits).replace(/(e[+-])(\d)$/, "$10$2");

/** `%g`: the fewest digits, with an exponent from `limit` up. */
function general(value: number, limit: number): string {
  const exponent = Number(value.toExponential().split("e")[1]);
  return exponent < -4 || exponent >= limit ? exponential(value) : String(value);
}

/** Go rounds an exact half to the even digit, and JavaScript away from zero. */
function fixed(value: number, digits: number): string {
  const exact = value.toFixed(100).replace(/0+$/, "");
  const isEvenHalf = new RegExp(String.raw`\.\d{${digits}}5$`).test(exact) && /[02468]\.?5$/.test(exact);
  return isEvenHalf ? exact.replace(/\.?5$/, "") : value.toFixed(Math.min(100, digits));
}

interface Verb {
  flags: string;
  width?: number;
  precision?: number;
  letter: string;
}

function spellScalar(value: string | bigint | number | boolean, { letter, precision }: Verb): string | undefined {
  if (typeof value === "boolean") return "vt".includes(letter) ? String(value) : undefined;
  if (typeof value === "string") {
    const text = precision === undefined ? value : [...value].slice(0, precision).join("");
    if (letter === "x") return Buffer.from(value).subarray(0, precision).toString("hex");
    return letter === "q" ? quote(text) : "vs".includes(letter) ? text : undefined;
  }
  if (typeof value === "bigint") {
    const base = { v: 10, d: 10, x: 16, o: 8, b: 2 }[letter];
    if (!base) return letter === "c" ? String.fromCodePoint(Number(value)) : undefined;
    return value.toString(base).replace(/\w+/, (digits) => digits.padStart(precision ?? 0, "0"));
  }
  if (letter === "f") return fixed(value, precision ?? 6);
  if (letter === "e") return exponential(value, precision ?? 6);
  if (!"vg".includes(letter)) return undefined;
  return precision === undefined
    ? general(value, 6)
    : general(Number(value.toPrecision(precision || 1)), precision || 1);
}

function padded(text: string, { flags, width = 0 }: Verb, isNumber: boolean): string {
  const sign = isNumber && !text.startsWith("-") ? [..."+ "].find((flag) => flags.includes(flag)) : undefined;
  const signed = (sign ?? "") + text;
  const lacking = Math.max(0, requireSize(width) - (width && [...signed].length));
  if (flags.includes("-")) return signed + " ".repeat(lacking);
  if (!flags.includes("0")) return " ".repeat(lacking) + signed;
  return signed.replace(isNumber ? /^[-+ ]?/ : /^/, (start) => start + "0".repeat(lacking));
}

function format(value: Value, verb: Verb, isNested = false): string {
  const counted = sizeGuard();
  const inner = (each: Value): string => counted(format(each, verb, true));
  const { letter, flags } = verb;
  if (letter === "T") return padded(typeOf(value), verb, false);
  if (value == null) return isNested ? "<nil>" : letter === "v" ? padded("<nil>", verb, false) : `%!${letter}(<nil>)`;
  if (Array.isArray(value)) return `[${value.map(inner).join(" ")}]`;
  const entry = (pair: Value[]): string => pair.map(inner).join(":");
  if (value instanceof Map) return `map[${sortedEntries(value).map(entry).join(" ")}]`;
  const namesFields = letter === "v" && flags.includes("+");
  const field = ([name, each]: [string, Value]): string => (namesFields ? `${name}:` : "") + inner(each);
  if (value instanceof Struct) return `{${Object.entries(value.fields).map(field).join(" ")}}`;
  const text = spellScalar(value, letter === "X" ? { ...verb, letter: "x" } : verb);
  if (text === undefined) return `%!${letter}(${typeOf(value)}=${format(value, { ...verb, letter: "v" })})`;
  const isNumber = ["bigint", "number"].includes(typeof value) && letter !== "c";
  const padding = namesFields ? { ...verb, flags: flags.replace("+", "") } : verb;
  return padded(letter === "X" ? text.toUpperCase() : text, padding, isNumber);
}

/** `%v`. */
export const show = (value: Value): string =>
  typeof value === "string" ? value : format(value, { flags: "", letter: "v" });

/** A space goes between two values of which neither is a string. */
export function sprint(values: readonly Value[]): string {
  const isSpaced = (index: number): boolean =>
    index > 0 && typeof values[index] !== "string" && typeof values[index - 1] !== "string";
  return values.map((value, index) => (isSpaced(index) ? " " : "") + show(value)).join("");
}

export function sprintf(template: string, values: readonly Value[]): string {
  const counted = sizeGuard();
  let used = 0;
  const text = template.replace(
    /%([-+0 ]*)(\d+)?(?:\.(\d*))?(.?)/gsu,
    (_, flags: string, width?: string, precision?: string, letter?: string) => {
      if (!letter || letter === "%") return letter || "%!(NOVERB)";
      if (/[*#[]/.test(letter)) throw new Error(`printf's "${letter}" is not supported`);
      if (used >= values.length) return `%!${letter}(MISSING)`;
      const number = (digits?: string): number | undefined =>
        digits === undefined ? undefined : requireSize(Number(digits));
      return counted(format(values[used++], { flags, width: number(width), precision: number(precision), letter }));
    },
  );
  const extra = values.slice(used).map((value) => (value == null ? "<nil>" : `${typeOf(value)}=${show(value)}`));
  return extra.length > 0 ? `${text}%!(EXTRA ${extra.join(", ")})` : text;
}

export function toJson(value: Value, { indent = "", escapesHtml = true } = {}): string {
  const unsafe = escapesHtml ? /[<>&\u2028\u2029]/g : /[\u2028\u2029]/g;
  function write(each: Value, margin: string): string {
    if (typeof each === "string") {
      return replaceEach(JSON.stringify(each), unsafe, (character) => `\\u${hex(character, 4)}`);
    }
    if (typeof each !== "object" || each === null) return String(each ?? null);
    const deeper = margin + indent;
    const member = ([key, inner]: [string, Value]): string =>
      `${write(key, "")}:${indent && " "}${write(inner, deeper)}`;
    const items = Array.isArray(each)
      ? each.map((item) => write(item, deeper))
      : each instanceof Map
        ? sortedEntries(each).map(member)
        : Object.entries(each.fields).map(([name, inner]) => member([each.tags[name] ?? name, inner]));
    requireSize(items.reduce((size, item) => size + deeper.length + item.length, 0));
    const content = items.length > 0 ? deeper + items.join(`,${deeper}`) + margin : "";
    return Array.isArray(each) ? `[${content}]` : `{${content}}`;
  }
  return write(value, indent && "\n");
}
