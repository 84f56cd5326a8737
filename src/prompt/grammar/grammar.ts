import { characters, type CharacterSet, complement } from "./ranges.js";

/** Text, a sequence, a choice, one character, a repetition, or a rule by name. It travels to a worker as JSON. */
export type Expression = string | Expression[] | { any: Expression[] } | CharacterSet | Repetition | { rule: string };

export interface Repetition {
  repeat: Expression;
  min: number;
  /** Absent for no limit. */
  max?: number;
}

export type Rules = Record<string, Expression>;

export interface Grammar {
  root: Expression;
  rules: Rules;
}

/** For a list whose length is the caller's, which may be too long to pass as arguments. */
export const anyAmong = (any: Expression[]): Expression => (any.length === 1 ? (any[0] as Expression) : { any });

export const anyOf = (...any: Expression[]): Expression => anyAmong(any);

export const repeated = (repeat: Expression, min = 0, max = Infinity): Repetition => ({
  repeat,
  min,
  max: max === Infinity ? undefined : max,
});

export const optional = (expression: Expression): Expression => repeated(expression, 0, 1);

/**
 * Rules for any text that ends at its first `marker`, and goes on with `then`. With `mayEnd` it may also end before one.
 * The rule `name + n` is for text that has just spelt n of the marker's characters, of which the first occurs only once.
 */
export function textUpTo(name: string, marker: string, then: Expression, mayEnd: boolean): Rules {
  const [first = ""] = marker;
  const after = (matched: number): Expression => (matched === marker.length ? then : { rule: name + matched });
  return Object.fromEntries(
    [...marker].map((next, matched) => [
      name + matched,
      anyOf(
        [next, after(matched + 1)],
        [complement(characters(first, next)), after(0)],
        ...(matched > 0 ? [[first, after(1)]] : []),
        ...(mayEnd ? [""] : []),
      ),
    ]),
  );
}
