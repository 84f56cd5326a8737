/**
 * Go's values. An int is a bigint and a float64 a number. `null` is a nil interface, and `undefined` is no value at all,
 * which is what a missing key gives.
 */
export type Value = string | bigint | number | boolean | null | undefined | Value[] | Map<string, Value> | Struct;

export class Struct {
  constructor(
    readonly type: string,
    /** In declared order. */
    readonly fields: Record<string, Value>,
    /** JSON's names for the fields, where they differ. */
    readonly tags: Record<string, string> = {},
  ) {}
}

/** A `map[string]string`, where `index` gives "" for a missing key. */
export class StringMap extends Map<string, Value> {}

/** As `json.Unmarshal` reads into `any`. */
export function fromJson(json: unknown): Value {
  if (Array.isArray(json)) return json.map(fromJson);
  if (typeof json !== "object" || json === null) return json as Value;
  return new Map(Object.entries(json).map(([key, value]) => [key, fromJson(value)]));
}

export const compareStrings = (a: string, b: string): number => Buffer.compare(Buffer.from(a), Buffer.from(b));

export const sortedEntries = (map: Map<string, Value>): [string, Value][] =>
  [...map].sort(([a], [b]) => compareStrings(a, b));

export function isTrue(value: Value): boolean {
  if (Array.isArray(value)) return value.length > 0;
  return value instanceof Map ? value.size > 0 : Boolean(value);
}

export function typeOf(value: Value): string {
  if (value == null) return "<nil>";
  if (value instanceof Struct) return value.type;
  if (Array.isArray(value)) return "[]interface {}";
  if (value instanceof Map) return value instanceof StringMap ? "map[string]string" : "map[string]interface {}";
  return { string: "string", bigint: "int", number: "float64", boolean: "bool" }[typeof value as "string"];
}
