import { RE2JS } from "re2js";

/** Go's own syntax, matched in linear time. It throws if the pattern is not valid. */
export const goRegex = (pattern: string): RE2JS => RE2JS.compile(pattern);

const isSpace = (character = ""): boolean => /\p{White_Space}/u.test(character);

/** Where the white space at `from` ends, as Go counts it. */
export function afterSpace(text: string, from = 0): number {
  while (isSpace(text[from])) from++;
  return from;
}

/** Where the white space before `to` begins. */
export function beforeSpace(text: string, to: number = text.length): number {
  while (isSpace(text[to - 1])) to--;
  return to;
}

export const trimSpace = (text: string): string => text.slice(afterSpace(text), beforeSpace(text));
export const trimPrefix = (text: string, prefix: string): string =>
  text.startsWith(prefix) ? text.slice(prefix.length) : text;
export const trimSuffix = (text: string, suffix: string): string =>
  text.endsWith(suffix) ? text.slice(0, text.length - suffix.length) : text;
