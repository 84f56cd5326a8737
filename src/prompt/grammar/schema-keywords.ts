import { z } from "zod";

const count = z.int().min(0);
const schema = z.union([z.boolean(), z.record(z.string(), z.unknown())], "must be a schema");
const schemas = z.array(schema);
const typeName = z.enum(["object", "array", "string", "number", "integer", "boolean", "null"]);

export type Schema = z.infer<typeof schema>;
export type TypeName = z.infer<typeof typeName>;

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
    properties: z.record(z.string(), schema),
    required: z.array(z.string()),
    additionalProperties: schema,
    patternProperties: z.record(z.string(), schema),
    propertyNames: schema,
    minProperties: count,
    maxProperties: count,
    items: z.union([schema, schemas], "must be a schema"),
    prefixItems: schemas,
    minItems: count,
    maxItems: count,
    uniqueItems: z.boolean(),
    minLength: count,
    maxLength: count,
    pattern: z.string(),
    format: z.string(),
    minimum: z.number(),
    maximum: z.number(),
    exclusiveMinimum: z.number(),
    exclusiveMaximum: z.number(),
    multipleOf: z.number().positive(),
  })
  .partial();
export type Keywords = z.infer<typeof keywordsSchema>;

/** They constrain a value in ways that cannot be kept to while it is written. Any other keyword is an annotation. */
export const UNENFORCEABLE = [
  ...["not", "if", "contains", "dependencies", "dependentRequired", "dependentSchemas"],
  ...["unevaluatedProperties", "unevaluatedItems", "$dynamicRef", "$recursiveRef"],
];

const HINTS: [TypeName, (keyof Keywords)[]][] = [
  [
    "object",
    [
      "properties",
      "required",
      "additionalProperties",
      "patternProperties",
      "minProperties",
      "maxProperties",
      "propertyNames",
    ],
  ],
  ["array", ["items", "prefixItems", "minItems", "maxItems", "uniqueItems"]],
  ["string", ["minLength", "maxLength", "pattern", "format"]],
  ["number", ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"]],
];

/** What every part allows. With no `type`, the one that the other keywords are about; undefined if there are none. */
export function typesOf(parts: readonly Keywords[]): TypeName[] | undefined {
  const lists = parts.flatMap(({ type, nullable }) => (type ? [[type, nullable ? "null" : []].flat()] : []));
  if (lists.length === 0) {
    const hinted = HINTS.find(([, keys]) => parts.some((part) => keys.some((key) => key in part)));
    return hinted && [hinted[0]];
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

type Numeric = { [Key in keyof Keywords]-?: Keywords[Key] extends number | undefined ? Key : never }[keyof Keywords];

/** The tightest of the parts' lower and upper limits. */
export function limitsOf(
  parts: readonly Keywords[],
  lower: Numeric,
  upper: Numeric,
  least = 0,
): { min: number; max: number } {
  return { min: Math.max(least, ...valuesOf(parts, lower)), max: Math.min(...valuesOf(parts, upper)) };
}
