import { z } from "zod";
import { PaddockError } from "../../../errors/errors.js";
import { LIMITS } from "../../../input/limits.js";
import { boundedArray, integerIn } from "../../../input/validation.js";
import type { Format } from "../../../prompt/grammar/shape.js";
import type { ReplyRequest } from "../../chat/request.js";
import { extensionFields, extensionsOf } from "../../http/requests.js";
import { ANY_OBJECT, jsonObject, schemaField } from "../chat-input.js";
import { samplerFields, samplerParams, stopField } from "../sampler-fields.js";

/** A field that would change the answer, so it may be present only with a value that asks for nothing. */
export function unsupported(): z.ZodType {
  const isEmpty = (value: unknown): boolean =>
    value == null || value === "" || (typeof value === "object" && Object.keys(value).length === 0);
  return z.unknown().refine(isEmpty, "is not supported; leave it out").optional();
}

export const tokenIds = z
  .custom<number[]>(
    (value) => Array.isArray(value) && value.every((id) => Number.isInteger(id) && id >= 0),
    "must be a list of token ids",
  )
  .meta({ type: "array", items: { type: "integer", minimum: 0 } });
export const textOrTokens = z.union([z.string(), tokenIds], "must be a string or a list of token ids");

/** One text, or one list of tokens, becomes a list of one. */
export const asList = (input: unknown): unknown =>
  input === undefined || (Array.isArray(input) && typeof input[0] !== "number") ? input : [input];

/** llama.cpp's clients put the schema beside the type, and LocalAI's send the type alone. */
const responseFormat = z.preprocess(
  (format) => (typeof format === "string" ? { type: format || "text" } : format),
  z
    .object({
      type: z.enum(["text", "json_object", "json_schema"]).nullish(),
      json_schema: z.object({ schema: schemaField }).nullish(),
      schema: schemaField.nullish(),
    })
    .refine(
      ({ type, json_schema, schema }) => type !== "json_schema" || (json_schema ?? schema) != null,
      "needs json_schema.schema",
    )
    .nullish(),
);

/** LocalAI's list of objects, of which each has all of its properties. */
const objectList = boundedArray(z.looseObject({ properties: jsonObject.nullish() }), 0, 1024).nullish();

/** What chat and completions have in common. Fields that are not known are ignored. */
export const sharedFields = z.object({
  model: z.string().nullish(),
  stream: z.boolean().nullish(),
  stream_options: z.object({ include_usage: z.boolean().nullish() }).nullish(),
  n: integerIn(1, LIMITS.candidates).nullish(),
  stop: stopField,
  response_format: responseFormat.optional(),
  grammar: z.string().nullish(),
  grammar_json_functions: z.looseObject({ oneOf: objectList, anyOf: objectList }).nullish(),
  ...samplerFields,
  ...extensionFields,
});

export type SharedFields = z.infer<typeof sharedFields>;

export function formatOf({
  response_format: format,
  grammar,
  grammar_json_functions: functions,
}: SharedFields): Format | undefined {
  const { oneOf, anyOf, ...definitions } = functions ?? {};
  const objects = (oneOf ?? anyOf ?? []).map((each) => ({ required: Object.keys(each.properties ?? {}), ...each }));
  const schema = format?.json_schema?.schema ?? format?.schema;
  const formats: Format[] = [
    ...(format?.type && format.type !== "text" ? [schema == null ? ANY_OBJECT : { schema }] : []),
    ...(grammar?.trim() ? [{ gbnf: grammar }] : []),
    ...(objects.length > 0 ? [{ schema: { ...definitions, anyOf: objects } }] : []),
  ];
  if (formats.length < 2) return formats[0];
  throw new PaddockError(
    "invalid_request",
    "A reply can keep to only one of response_format, grammar and grammar_json_functions. Send one.",
  );
}

export function sharedRequest(body: SharedFields, maxTokens: number | null | undefined): Omit<ReplyRequest, "input"> {
  const { stop, n, stream } = body;
  return {
    params: samplerParams(body),
    maxTokens,
    stop,
    choices: n ?? 1,
    stream: stream ?? false,
    ...extensionsOf(body),
  };
}
