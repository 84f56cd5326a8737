// Sets of characters, as ranges of code points.

/** Code points. The ranges are in order, and do not touch. */
export interface CharacterSet {
  ranges: Range[];
}
export type Range = [first: number, last: number];

export const MAX_CODE_POINT = 0x10ffff;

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
