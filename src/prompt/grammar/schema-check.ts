import { Validator } from "@cfworker/json-schema";
import { rootCause } from "../../errors/errors.js";
import { isRecord } from "../../input/text.js";
import { inTime } from "../../input/time-limit.js";
import { inUnicodeMode } from "./pattern.js";
import type { Schema } from "./schema-keywords.js";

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
