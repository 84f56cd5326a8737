import { Validator } from "@cfworker/json-schema";
import { rootCause } from "../../errors.js";
import { inTime } from "../../time-limit.js";
import type { Schema } from "./schema-keywords.js";

/** A schema's own patterns may never finish. */
const TIMEOUT_MS = 500;

/** The check gives a way in which a value breaks the schema, with its keyword. It throws if the schema cannot be applied. */
export function checkerFor(schema: Schema): (value: unknown) => string | undefined {
  const validator = new Validator(JSON.parse(JSON.stringify(schema)) as Schema, "2020-12");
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
