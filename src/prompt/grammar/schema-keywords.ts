import { Validator } from "@cfworker/json-schema";
import { z } from "zod";
import { rootCause } from "../../errors/errors.js";
import { isRecord } from "../../input/text.js";
import { inTime } from "../../input/time.js";
import { inUnicodeMode } from "./pattern.js";

const count = z.int().min(0);
const schema = z.union([z.boolean(), z.record(z.string(), z.unknown())], "must be a schema");
const schemas = z.array(schema);
const typeName = z.enum(["object", "array", "string", "number", "integer", "boolean", "null"]);

export type Schema = z.infer<typeof schema>;
export type TypeName = z.infer<typeof typeName>;

/** The keywords that are about one type of value. */
const KEYWORDS_OF = {
  object: {
    properties: z.record(z.string(), schema),
    required: z.array(z.string()),
    additionalProperties: schema,
    patternProperties: z.record(z.string(), schema),
    propertyNames: schema,
    minProperties: count,
    maxProperties: count,
  },
  array: {
    items: z.union([schema, schemas], "must be a schema"),
    prefixItems: schemas,
    minItems: count,
    maxItems: count,
    uniqueItems: z.boolean(),
  },
  string: { minLength: count, maxLength: count, pattern: z.string(), format: z.string() },
  number: {
    minimum: z.number(),
    maximum: z.number(),
    exclusiveMinimum: z.number(),
    exclusiveMaximum: z.number(),
    multipleOf: z.number().positive(),
  },
};

/** The keywords that are enforced. One level at a time: a nested schema is read when it is reached. */
export const keywordsSchema = z
  .object({
    $ref: z.string(),
    type: z.union([typeName, z.array(typeName)], `must be one or more of ${typeName.options.join(", ")}`),
    nullable: z.boolean(),
    const: z.unknown(),
    enum: z.array(z.unknown()),
    allOf: schemas,
    anyOf: schemas,
    oneOf: schemas,
    ...KEYWORDS_OF.object,
    ...KEYWORDS_OF.array,
    ...KEYWORDS_OF.string,
    ...KEYWORDS_OF.number,
  })
  .partial();
export type Keywords = z.infer<typeof keywordsSchema>;

/** They constrain a value in ways that cannot be kept to while it is written. Any other keyword is an annotation. */
export const UNENFORCEABLE = [
  ...["not", "if", "contains", "dependencies", "dependentRequired", "dependentSchemas"],
  ...["unevaluatedProperties", "unevaluatedItems", "$dynamicRef", "$recursiveRef"],
];

/** What every part allows. With no `type`, the one that the other keywords are about; undefined if there are none. */
export function typesOf(parts: readonly Keywords[]): TypeName[] | undefined {
  const lists = parts.flatMap(({ type, nullable }) => (type ? [[type, nullable ? "null" : []].flat()] : []));
  if (lists.length === 0) {
    const isUsed = (key: string): boolean => parts.some((part) => key in part);
    const hinted = Object.entries(KEYWORDS_OF).find(([, keywords]) => Object.keys(keywords).some(isUsed));
    return hinted && [hinted[0] as TypeName];
  }
  const allowed = typeName.options.filter((type) =>
    lists.every((list) => list.includes(type) || (type === "integer" && list.includes("number"))),
  );
  return allowed.filter((type) => type !== "integer" || !allowed.includes("number"));
}

export const valuesOf = <Key extends keyof Keywords>(
  parts: readonly Keywords[],
  key: Key,
): NonNullable<Keywords[Key]>[] => parts.flatMap((part) => (part[key] == null ? [] : [part[key]]));

type Limits = { min: number; max: number };
type Numeric = { [Key in keyof Keywords]-?: Keywords[Key] extends number | undefined ? Key : never }[keyof Keywords];

/** The tightest of the parts' lower and upper limits. */
export function limitsOf(parts: readonly Keywords[], lower: Numeric, upper: Numeric, least = 0): Limits {
  return { min: Math.max(least, ...valuesOf(parts, lower)), max: Math.min(...valuesOf(parts, upper)) };
}

/** A schema's own patterns may never finish. */
const TIMEOUT_MS = 500;

/** A copy that the validator reads as the compiler does, for which a keyword that is null is absent. */
function asCompiled(node: unknown): unknown {
  if (Array.isArray(node)) return node.map(asCompiled);
  if (!isRecord(node)) return node;
  return Object.fromEntries(
    Object.entries(node).flatMap(([key, value]): [string, unknown][] => {
      if (value === undefined || (value === null && key !== "const")) return [];
      if (key === "const" || key === "enum") return [[key, structuredClone(value)]];
      return [[key, key === "pattern" && typeof value === "string" ? inUnicodeMode(value) : asCompiled(value)]];
    }),
  );
}

/** The check gives a way in which a value breaks the schema, with its keyword. It throws if the schema cannot be applied. */
export function checkerFor(schema: Schema): (value: unknown) => string | undefined {
  const validator = new Validator(asCompiled(schema) as Schema, "2020-12");
  return (value) => {
    const innermost = validator.validate(value).errors.at(-1);
    return innermost && `${innermost.keyword} at ${innermost.instanceLocation}: ${innermost.error.slice(0, 200)}`;
  };
}

export function checkJson(schema: Schema, text: string): string | undefined {
  try {
    return inTime(() => checkerFor(schema)(JSON.parse(text)), TIMEOUT_MS);
  } catch (error) {
    return `it could not be checked: ${rootCause(error).slice(0, 200)}`;
  }
}
