// The grammar for each type of value, given every part of a schema that applies to it. Undefined means that none fits.
import { rootCause } from "../../errors/errors.js";
import { anyOf, type Expression, optional, repeated } from "./grammar.js";
import { COLON, COMMA, INTEGER, listOf, NUMBER, quoted, STRING_CHARACTER, within } from "./json-text.js";
import { MAX_MULTIPLES, multiplesWithin, numbersWithin } from "./numbers.js";
import { FORMATS, FREE_FORMATS, matching } from "./pattern.js";
import { type Keywords, limitsOf, type Schema, valuesOf } from "./schema-keywords.js";

/** With more choices, a list of distinct ones has too many orders to offer them all. */
const MAX_ORDERED_CHOICES = 8;

export interface SchemaScope {
  /** For a value that must meet all of `schemas`, at `key` below this one. */
  compile(schemas: Schema[], key: string): Expression | undefined;
  /** The few values that meet them all, as JSON; undefined if they are not listed. */
  choices(schemas: Schema[]): string[] | undefined;
  /** Names an expression, so that it is sent once however often it is used. */
  define(expression: Expression): Expression;
  /** Throws, unless the value is to be checked afterwards. */
  cannot(keyword: string, why?: string): void;
}

export function stringOf(parts: Keywords[], scope: SchemaScope): Expression | undefined {
  const length = limitsOf(parts, "minLength", "maxLength");
  if (length.min > length.max) return undefined;
  const shapes = [...new Set(valuesOf(parts, "pattern"))].map((pattern) => ({ keyword: "pattern", pattern }));
  for (const format of new Set(valuesOf(parts, "format"))) {
    if (FORMATS.has(format)) shapes.push({ keyword: "format", pattern: `^(${FORMATS.get(format)})$` });
    else if (!FREE_FORMATS.has(format)) scope.cannot("format", `the formats are ${[...FORMATS.keys()].join(", ")}`);
  }
  const [shape, second] = shapes;
  if (second) scope.cannot(second.keyword, "a string can have one pattern or format");
  try {
    if (shape) return quoted(matching(shape.pattern, length));
  } catch (error) {
    scope.cannot(shape?.keyword ?? "pattern", rootCause(error).slice(0, 200));
  }
  return quoted(repeated(STRING_CHARACTER, length.min, length.max));
}

export function numberOf(parts: Keywords[], scope: SchemaScope, isInteger: boolean): Expression | undefined {
  const { min: minimum, max: maximum } = limitsOf(parts, "minimum", "maximum", -Infinity);
  const exclusive = limitsOf(parts, "exclusiveMinimum", "exclusiveMaximum", -Infinity);
  const bounds = { minimum, maximum, exclusiveMinimum: exclusive.min, exclusiveMaximum: exclusive.max };
  const factors = [...new Set(valuesOf(parts, "multipleOf"))];
  if (factors.length > 0 && factors.join() !== "1") {
    const multiples = factors.length === 1 && multiplesWithin(bounds, factors[0] as number, isInteger);
    if (multiples) return multiples;
    scope.cannot("multipleOf", `it needs a minimum and a maximum, with 1 to ${MAX_MULTIPLES} multiples between them`);
  }
  const isWhole = isInteger || factors.includes(1);
  if (Object.values(bounds).some(Number.isFinite)) return numbersWithin(bounds, isWhole);
  return isWhole ? INTEGER : NUMBER;
}

/** From `min` to `max` of a few choices, each once, in any order. */
function inAnyOrder(choices: string[], min: number, max: number, scope: SchemaScope): Expression {
  const known = new Map<string, Expression>();
  const rest = (left: string[]): Expression => {
    const [key, count] = [JSON.stringify(left), choices.length - left.length];
    const options = (): Expression[] =>
      left.map((choice, index) => [count > 0 ? COMMA : "", choice, rest(left.toSpliced(index, 1))]);
    if (!known.has(key)) {
      known.set(key, scope.define(anyOf(...(count < max ? options() : []), ...(count < min ? [] : [""]))));
    }
    return known.get(key) as Expression;
  };
  return rest(choices);
}

/** The same for many choices, which keep the order that they are listed in. Each is taken or passed over. */
function inOrder(choices: string[], min: number, max: number, scope: SchemaScope): Expression | undefined {
  // Where `max` cannot be reached, counts past this one need not be told apart.
  const top = max < choices.length ? max : Math.max(min, 1);
  // By how many have been taken, what may follow from here on.
  let rests: (Expression | undefined)[] = Array.from({ length: top + 1 }, (_, count) => (count < min ? undefined : ""));
  for (const [index, choice] of [...choices.entries()].reverse()) {
    const later = rests;
    rests = later.slice(0, index + 1).map((passed, count) => {
      const after = count < max ? later[Math.min(count + 1, top)] : undefined;
      if (after === undefined) return passed;
      const taken = [count > 0 ? COMMA : "", choice, after];
      return scope.define(passed === undefined ? taken : anyOf(taken, passed));
    });
  }
  return rests[0];
}

export function arrayOf(parts: Keywords[], scope: SchemaScope): Expression | undefined {
  const limits = limitsOf(parts, "minItems", "maxItems");
  const tupleOf = ({ prefixItems, items }: Keywords): Schema[] => prefixItems ?? (Array.isArray(items) ? items : []);
  const schemasAt = (index: number): Schema[] =>
    parts.map(
      (part) => tupleOf(part)[index] ?? (Array.isArray(part.items) ? false : (part.items ?? !part.prefixItems)),
    );
  const fixed = Math.max(...parts.map((part) => tupleOf(part).length));
  const items = Array.from({ length: fixed + 1 }, (_, index) =>
    scope.compile(schemasAt(index), index < fixed ? `prefixItems/${index}` : "items"),
  );
  const max = Math.min(limits.max, items.includes(undefined) ? items.indexOf(undefined) : Infinity);
  // A tuple is written whole.
  const min = Math.max(limits.min, Math.min(fixed, max));
  if (min > max) return undefined;
  if (max > 1 && valuesOf(parts, "uniqueItems").includes(true)) {
    const choices = fixed === 0 ? scope.choices(schemasAt(0)) : undefined;
    if (choices) {
      const distinct = choices.length > MAX_ORDERED_CHOICES ? inOrder : inAnyOrder;
      const list = min > choices.length ? undefined : distinct(choices, min, max, scope);
      return list && within("[]", list);
    }
    scope.cannot("uniqueItems", "its items must be an enum");
  }
  const head = items.slice(0, Math.min(fixed, max)).map((item, index) => [index > 0 ? COMMA : "", item as Expression]);
  if (max === head.length) return within("[]", head);
  const item = items[fixed] as Expression;
  return within("[]", fixed > 0 ? [head, repeated([COMMA, item], min - fixed, max - fixed)] : listOf(item, min, max));
}

/** Members in their order, of which the optional ones may be left out. */
function members(list: { member: Expression; isRequired: boolean }[], scope: SchemaScope): Expression {
  let [afterAnother, first]: [Expression, Expression] = ["", ""];
  for (const { member, isRequired } of list.toReversed()) {
    const here = [member, afterAnother];
    first = isRequired ? here : scope.define(anyOf(here, first));
    afterAnother = scope.define([isRequired ? [COMMA, member] : optional([COMMA, member]), afterAnother]);
  }
  return first;
}

/** An object with named properties gets no others. One with none is a map. */
export function objectOf(parts: Keywords[], scope: SchemaScope): Expression | undefined {
  const { min, max } = limitsOf(parts, "minProperties", "maxProperties");
  const required = new Set(valuesOf(parts, "required").flat());
  const names = new Set([...valuesOf(parts, "properties").flatMap(Object.keys), ...required]);
  const patterns = valuesOf(parts, "patternProperties").flatMap((each) => Object.entries(each));
  const keySchemas = valuesOf(parts, "propertyNames");
  if (patterns.length > (names.size > 0 || parts.length > 1 ? 0 : 1)) {
    scope.cannot("patternProperties", "it must be an object's only way to name its properties");
  }
  const additional = valuesOf(parts, "additionalProperties");
  if (names.size === 0 && (valuesOf(parts, "properties").length === 0 || additional.some(Boolean))) {
    const [pattern, schema] = patterns[0] ?? [];
    const key = scope.compile([{ type: "string", ...(pattern && { pattern }) }, ...keySchemas], "propertyNames");
    const value = scope.compile(schema === undefined ? additional : [schema], "additionalProperties");
    if (!key || !value) return min > 0 ? undefined : "{}";
    if (min > 1) scope.cannot("minProperties", "a map's keys could repeat");
    return min > max ? undefined : within("{}", listOf([key, COLON, value], min, max));
  }
  if (names.size > 0 && keySchemas.length > 0) scope.cannot("propertyNames", "it cannot be combined with properties");
  const list: Parameters<typeof members>[0] = [];
  for (const name of names) {
    const schemas = parts.map(({ properties = {}, additionalProperties = true }) =>
      Object.hasOwn(properties, name) ? (properties[name] as Schema) : additionalProperties,
    );
    const value = scope.compile(schemas, `properties/${name}`);
    if (value) list.push({ member: [JSON.stringify(name), COLON, value], isRequired: required.has(name) });
    else if (required.has(name)) return undefined;
  }
  if (Math.max(min, required.size) > Math.min(max, list.length)) return undefined;
  // The count is met by always writing the first optional members, and never the last.
  const spare = list.filter(({ isRequired }) => !isRequired);
  for (const each of spare.slice(0, Math.max(0, min - required.size))) each.isRequired = true;
  const dropped = new Set(spare.slice(max - required.size));
  const kept = list.filter((each) => !dropped.has(each));
  return within("{}", members(kept, scope));
}
