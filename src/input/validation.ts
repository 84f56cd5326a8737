import { inspect } from "node:util";
import { z } from "zod";
import { type ErrorCode, InvalidInput, type Problem } from "../errors/errors.js";
import { isSecretKey, withoutSecrets } from "./secrets.js";

/** More problems than this in one input have a common cause, and listing them would bury it. */
const MAX_PROBLEMS = 20;

const SHOWN = { depth: 1, maxArrayLength: 4, maxStringLength: 60, breakLength: Infinity };
const show = (value: unknown): string => inspect(withoutSecrets(value, 1), SHOWN).slice(0, 120);

function describe(issue: z.core.$ZodIssue, parent: PropertyKey[] = []): Problem[] {
  const path = [...parent, ...issue.path];
  const name = (...more: string[]): string => [...path.map(String), ...more].join(".") || "the input";
  if (issue.code === "unrecognized_keys") {
    return issue.keys
      .map((key) => name(key.slice(0, 60)))
      .map((field) => ({ field, message: `${field} is not a known key` }));
  }
  if (issue.code === "invalid_union") {
    // A branch that failed below its top level, or by its size, is the one that was meant, and says more than the union can.
    const isPastTop = (inner: z.core.$ZodIssue): boolean =>
      inner.path.length > 0 || "keys" in inner || inner.code === "too_big";
    const meant = issue.errors.find((branch) => branch.every(isPastTop));
    if (meant) return meant.flatMap((inner) => describe(inner, path));
  }
  if (issue.input === undefined) return [{ field: name(), message: `${name()} is required` }];
  const hidden = path.length === 0 || isSecretKey(String(path.at(-1)));
  const given = hidden ? "" : ` (got ${show(issue.input)})`;
  return [{ field: name(), message: `${name()}: ${issue.message.replace(/^Invalid input: /, "")}${given}` }];
}

/** Parses `input`, or throws one error that names every bad key, its rule and the value given. */
export function validate<T>(
  schema: z.ZodType<T>,
  input: unknown,
  what: string,
  code: ErrorCode = "invalid_request",
): T {
  const result = schema.safeParse(input, { reportInput: true });
  if (result.success) return result.data;
  const all = result.error.issues.slice(0, MAX_PROBLEMS).flatMap((issue) => describe(issue));
  const problems = [...new Map(all.map((problem) => [problem.message, problem])).values()].slice(0, MAX_PROBLEMS);
  throw new InvalidInput(code, `Invalid ${what}: ${problems.map(({ message }) => message).join("; ")}.`, problems);
}

export type Defined<T> = { [K in keyof T]?: NonNullable<T[K]> };

/** Drops null and undefined entries, so that spreading the result keeps what it does not set. */
export const defined = <T extends object>(values: T): Defined<T> =>
  Object.fromEntries(Object.entries(values).filter(([, value]) => value != null)) as Defined<T>;

export function numberIn(min: number, max: number): z.ZodNumber {
  const rule = max === Infinity ? `must be a number of at least ${min}` : `must be a number from ${min} to ${max}`;
  const atLeast = z.number(rule).min(min, rule);
  // JSON Schema cannot say Infinity.
  return max === Infinity ? atLeast : atLeast.max(max, rule);
}

export function integerIn(min: number, max: number): z.ZodNumber {
  const rule = `must be an integer from ${min} to ${max}`;
  return z.number(rule).min(min, rule).max(max, rule).int(rule);
}

/** What each `boundedArray` holds, which its own schema does not show. */
export const ITEM_SCHEMAS = z.registry<{ item: unknown }>();

/** Counts first and stops at the first bad item, since an error for each of a million would exhaust memory. */
export function boundedArray<T, Given>(item: z.ZodType<T, Given>, min: number, max: number): z.ZodType<T[], Given[]> {
  const rule = `must be a list of ${min} to ${max} items`;
  return z
    .array(z.unknown(), rule)
    .min(min, rule)
    .max(max, rule)
    .transform((values, context) => {
      const items: T[] = [];
      for (const [index, value] of values.entries()) {
        const result = item.safeParse(value, { reportInput: true });
        if (!result.success) {
          context.issues.push(
            ...result.error.issues.map((issue) => ({ ...issue, path: [index, ...issue.path] }) as z.core.$ZodRawIssue),
          );
          return z.NEVER;
        }
        items.push(result.data);
      }
      return items;
    })
    .register(ITEM_SCHEMAS, { item }) as z.ZodType<T[], Given[]>;
}
