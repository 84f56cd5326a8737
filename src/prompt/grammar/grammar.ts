/** Text, a sequence, a choice, one character, a repetition, or a rule by name. It travels to a worker as JSON. */
export type Expression = string | Expression[] | { any: Expression[] } | CharacterSet | Repetition | { rule: string };

/** Code points. The ranges are in order, and do not touch. */
export interface CharacterSet {
  ranges: Range[];
}
export type Range = [first: number, last: number];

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

export const MAX_CODE_POINT = 0x10ffff;

/** For a list whose length is the caller's, which may be too long to pass as arguments. */
export const anyAmong = (any: Expression[]): Expression => (any.length === 1 ? (any[0] as Expression) : { any });

export const anyOf = (...any: Expression[]): Expression => anyAmong(any);

export const repeated = (repeat: Expression, min = 0, max = Infinity): Repetition => ({
  repeat,
  min,
  max: max === Infinity ? undefined : max,
});

export const optional = (expression: Expression): Expression => repeated(expression, 0, 1);

export const codeOf = (character: string): number => character.codePointAt(0) as number;

export function union(ranges: readonly Range[]): CharacterSet {
  const merged: Range[] = [];
  for (const [first, last] of ranges.toSorted((a, b) => a[0] - b[0])) {
    const previous = merged.at(-1);
    if (previous && first <= previous[1] + 1) previous[1] = Math.max(previous[1], last);
    else merged.push([first, last]);
  }
  return { ranges: merged };
}

export function complement({ ranges }: CharacterSet): CharacterSet {
  const gaps = [...ranges, [MAX_CODE_POINT + 1]].map(([first], index): Range => [
    (ranges[index - 1]?.[1] ?? -1) + 1,
    (first as number) - 1,
  ]);
  return { ranges: gaps.filter(([first, last]) => first <= last) };
}

export const intersection = (a: CharacterSet, b: CharacterSet): CharacterSet =>
  complement(union([...complement(a).ranges, ...complement(b).ranges]));

/** Each item is a character, or the two ends of a range: `characters("09", "-")`. */
export const characters = (...items: string[]): CharacterSet =>
  union(items.map((item) => [codeOf(item), codeOf([...item].at(-1) as string)]));

export const overlaps = ({ ranges }: CharacterSet, first: number, last: number): boolean =>
  ranges.some((range) => range[0] <= last && first <= range[1]);

export const ANY_CHARACTER: CharacterSet = { ranges: [[0, MAX_CODE_POINT]] };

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
