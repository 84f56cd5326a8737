// JSON Schemas and their patterns, as a reply's format and as a tool's parameters.
import assert from "node:assert";
import { SAMPLES } from "../../../bench/schemas/samples.js";
import { checkJson } from "../../../src/prompt/grammar/schema-keywords.js";
import { grammarOf, shapeOf } from "../../../src/prompt/grammar/shape.js";
import { TAGGED } from "../../../src/prompt/tools.js";
import { PaddockError } from "../../../src/errors/errors.js";
import { isRecord } from "../../../src/input/text.js";
import { sampleOf } from "../fixtures.js";
import { jsonMutation, ODD_NUMBERS, textMutation } from "../mutations.js";
import { walk } from "../walk.js";

const PATTERNS = ["^[A-Z]{2}-\\d{3,5}$", '^(a|b\\w*)+\\.[^\\s"]?$', "colou?r", "^(?:\\u00e9|[😀-🙏]){1,4}$|^\\-$"];
export const samples = [
  ...Object.values(SAMPLES).flatMap((schema) => [sampleOf("format", schema), sampleOf("tool", schema)]),
  ...PATTERNS.map((pattern) => sampleOf("pattern", pattern)),
];

const PATTERN_WORDS = [
  ..."^$.*+?|[]-",
  "{0}",
  "{2,}",
  "{999999999}",
  "\\d",
  "\\W",
  "\\b",
  "\\1",
  "\\p{L}",
  "[^]",
  "[]",
];
const mutatePattern = textMutation({
  words: PATTERN_WORDS,
  brackets: [
    ["(", ")"],
    ["(", ")*"],
    ["(?:a|", "){9}"],
    ["(?=", ")"],
    ["[", "]"],
  ],
});

const LIMITS = ["Length", "Items", "Properties"].flatMap((name) => [`min${name}`, `max${name}`]);
const BOUNDS = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"];

function members(random, depth = 0) {
  const number = () => (random.oneIn(2) ? random.below(5) : random.pick(ODD_NUMBERS));
  const schema = () =>
    depth > 0 || random.oneIn(3)
      ? random.pick([true, false, {}, { $ref: "#" }, { type: "integer" }, { enum: ["a", "b", 1] }])
      : Object.fromEntries(random.some(3, () => random.pick(Object.entries(members(random, 1)))));
  const values = () => Array.from({ length: random.size(random.oneIn(20) ? 3000 : 9) }, (_, index) => index);
  return {
    ...Object.fromEntries([...LIMITS, ...BOUNDS].map((key) => [key, number()])),
    [random.pick(["allOf", "anyOf", "oneOf", "prefixItems"])]: random.some(3, schema),
    [random.pick(["items", "additionalProperties", "propertyNames", "not"])]: schema(),
    [random.pick(["properties", "patternProperties", "$defs"])]: { [random.pick(["a", "__proto__", "^b"])]: schema() },
    type: random.pick(["object", "array", "string", "number", "integer", ["string", "null"]]),
    $ref: random.pick(["#", "#/$defs/a", "#/properties", "#/items", "#/%", "#/__proto__"]),
    required: ["a"],
    enum: values(),
    const: number(),
    uniqueItems: true,
    pattern: random.pick(PATTERNS),
    format: random.pick(["date-time", "uri", "email", "password"]),
  };
}

const mutateSchema = jsonMutation({
  members,
  words: PATTERN_WORDS,
  brackets: [
    ['{"items":', "}"],
    ['{"properties":{"a":', "}}"],
    ['{"const":', "}"],
    ...["allOf", "anyOf", "oneOf"].map((key) => [`{"${key}":[{"type":"null"},`, "]}"]),
  ],
});

export const mutate = ({ kind, bytes }, random, others) =>
  (kind === "pattern" ? mutatePattern : mutateSchema)(bytes, random, others);

/** As the request's own validation does. */
function schemaIn(text) {
  try {
    const schema = JSON.parse(text);
    if (isRecord(schema)) return schema;
  } catch {
    // Refused below.
  }
  throw new PaddockError("invalid_request", "It is no object.");
}

export function run({ kind, bytes }) {
  const schema =
    kind === "pattern"
      ? { type: "string", pattern: bytes.toString(), ...(bytes.length % 2 && { minLength: 2, maxLength: 9 }) }
      : schemaIn(bytes.toString());
  if (kind === "tool") {
    const tools = [{ name: "f", parameters: schema }];
    return walk(grammarOf(shapeOf(undefined, { tools, choice: "required" }), { calls: TAGGED }));
  }
  const text = walk(grammarOf(shapeOf({ schema })));
  if (text === undefined) return undefined;
  // Whatever the schema, its grammar allows only JSON.
  const violation = checkJson(schema, JSON.stringify(JSON.parse(text)));
  assert(kind !== "pattern" || !violation?.startsWith("pattern"), `${text} does not match`);
  return violation;
}
