// text/template's own functions. `and` and `or` are the interpreter's, since they stop early.
import { replaceEach } from "./budget.js";
import { hex, show, sprint, sprintf, UNPRINTABLE } from "./print.js";
import { compareStrings, isTrue, StringMap, typeOf, type Value } from "./values.js";

/** Takes exactly `length` arguments, or at least that many if it is variadic. */
export type GoFunction = ((...values: Value[]) => Value) & { isVariadic?: boolean };

export const variadic = (call: GoFunction): GoFunction => Object.assign(call, { isVariadic: true });

export function wrongType(value: Value, expected: string): never {
  throw new Error(`expected ${expected}, and got ${typeOf(value)}`);
}

export const asString = (value: Value): string => (typeof value === "string" ? value : wrongType(value, "a string"));
export const asInt = (value: Value): number => (typeof value === "bigint" ? Number(value) : wrongType(value, "an int"));
export const asList = (value: Value): Value[] => (Array.isArray(value) ? value : wrongType(value, "a list"));
export const asMap = (value: Value): Map<string, Value> =>
  value instanceof Map ? value : value == null ? new Map<string, Value>() : wrongType(value, "a map");

const HTML: Record<string, string> = {
  "\0": "\uFFFD",
  '"': "&#34;",
  "'": "&#39;",
  "&": "&amp;",
  "<": "&lt;",
  ">": "&gt;",
};

function equal(a: Value, b: Value): boolean {
  if (a == null || b == null) return a == null && b == null;
  if (typeof a === "object" || typeof a !== typeof b) {
    throw new Error(`${typeOf(a)} cannot be compared with ${typeOf(b)}`);
  }
  return a === b;
}

function order(a: Value, b: Value): number {
  if (typeof a !== typeof b || !["string", "bigint", "number"].includes(typeof a)) {
    throw new Error(`${typeOf(a)} cannot be ordered against ${typeOf(b)}`);
  }
  return typeof a === "string" ? compareStrings(a, b as string) : Number((a as number) - (b as number));
}

/** A string is its bytes. */
function sequenceOf(value: Value): Value[] | Buffer {
  if (typeof value === "string") return Buffer.from(value);
  return Array.isArray(value) ? value : wrongType(value, "a list or a string");
}

function position(value: Value, first: number, last: number): number {
  const index = asInt(value);
  if (index < first || index > last) throw new Error(`the index ${index} is out of range`);
  return index;
}

function itemAt(container: Value, key: Value): Value {
  if (container instanceof Map) return container.get(asString(key)) ?? (container instanceof StringMap ? "" : null);
  const items = sequenceOf(container);
  const item = items[position(key, 0, items.length - 1)];
  return Array.isArray(items) ? item : BigInt(item as number);
}

/** On a list this is sprig's, which replaces Go's and takes no string. */
function slice(value: Value, ...bounds: Value[]): Value {
  const items = sequenceOf(value);
  if (Array.isArray(items) && items.length === 0) return null;
  if (bounds.length > (Array.isArray(items) ? 3 : 2)) throw new Error("there are too many indexes");
  const start = bounds.length > 0 ? position(bounds[0], 0, items.length) : 0;
  const end = bounds.length > 1 ? position(bounds[1], start, items.length) : items.length;
  return Array.isArray(items) ? items.slice(start, end) : items.toString("utf8", start, end);
}

const escaper = (pattern: RegExp, escape: (character: string) => string): GoFunction =>
  variadic((...values) => replaceEach(sprint(values.map((value) => value ?? "<no value>")), pattern, escape));

export const BUILTINS: Record<string, GoFunction> = {
  not: (value) => !isTrue(value),
  eq: variadic((first, second, ...more) => [second, ...more].some((other) => equal(first, other))),
  ne: (a, b) => !equal(a, b),
  lt: (a, b) => order(a, b) < 0,
  le: (a, b) => order(a, b) <= 0,
  gt: (a, b) => order(a, b) > 0,
  ge: (a, b) => order(a, b) >= 0,
  len: (value) => BigInt(value instanceof Map ? value.size : sequenceOf(value).length),
  index: variadic((container, ...keys) => keys.reduce(itemAt, container ?? wrongType(container, "a list or a map"))),
  slice: variadic(slice),
  print: variadic((...values) => sprint(values)),
  println: variadic((...values) => `${values.map(show).join(" ")}\n`),
  printf: variadic((template, ...values) => sprintf(asString(template), values)),
  html: escaper(/[\0"'&<>]/g, (character) => HTML[character] as string),
  js: escaper(new RegExp(String.raw`[\\'"<>&=]|(?!\x7f)${UNPRINTABLE}`, "gu"), (character) =>
    /[\\'"]/.test(character) ? `\\${character}` : `\\u${hex(character, 4).toUpperCase()}`,
  ),
  urlquery: escaper(/[^\w.~-]/gu, (character) =>
    character === " " ? "+" : Buffer.from(character).toString("hex").toUpperCase().replace(/../g, "%$&"),
  ),
  call: variadic((value) => wrongType(value, "a function")),
};
