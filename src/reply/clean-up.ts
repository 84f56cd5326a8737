import { afterSpace, beforeSpace, goRegex, trimPrefix, trimSpace, trimSuffix } from "./go-text.js";

/** LocalAI's edits to a reply, in the order that they are made. */
export interface CleanUp {
  /** Goes before the reply. */
  prefix: string;
  /** Go regular expressions: what to delete, and what alone to keep if there is any. */
  cut: string[];
  extract: string[];
  /** Each is removed with the space around the reply. */
  trimStart: string[];
  trimEnd: string[];
}

export function cleaned(reply: string, { prefix, cut, extract, trimStart, trimEnd }: CleanUp): string {
  let text = cut.reduce((rest, pattern) => goRegex(pattern).matcher(rest).replaceAll(""), prefix + reply);
  const matchers = extract.map((pattern) => goRegex(pattern).matcher(text));
  text = matchers.map((matcher) => (matcher.find() ? matcher.group() : "")).join("") || text;
  text = trimStart.reduce((rest, start) => trimSpace(trimPrefix(rest, start)), text);
  return trimEnd.reduce((rest, end) => trimSpace(trimSuffix(rest, end)), text);
}

/** Gives out as much of the cleaned reply as no later text can change. Under a regular expression, that is none. */
export class CleanedStream {
  private reply = "";
  private sent = 0;
  /** What has not been sent. Until something has, that includes what is to be trimmed from the start. */
  private held: string;

  constructor(private readonly cleanUp: CleanUp) {
    this.held = cleanUp.prefix;
  }

  push(piece: string): string {
    const { cut, extract, trimStart, trimEnd } = this.cleanUp;
    this.reply += piece;
    const text = (this.held += piece);
    const isTrailingSpace = trimStart.length + trimEnd.length > 0 && beforeSpace(piece) === 0;
    if (cut.length + extract.length > 0 || isTrailingSpace) return "";
    let end = trimStart.length > 0 ? beforeSpace(text) : text.length;
    // Each suffix may be followed by space, and the first to go is the last in the text.
    for (const suffix of trimEnd) end = beforeSpace(text, Math.max(0, beforeSpace(text, end) - suffix.length));
    const start = this.sent > 0 ? 0 : this.startIn(text, end);
    if (/[\uD800-\uDBFF]/.test(text[end - 1] ?? "")) end--;
    if (end <= start) return "";
    this.held = text.slice(end);
    this.sent += end - start;
    return text.slice(start, end);
  }

  end(): string {
    return cleaned(this.reply, this.cleanUp).slice(this.sent);
  }

  /** Infinity while the text before `end` is too short to tell. */
  private startIn(text: string, end: number): number {
    const { trimStart, trimEnd } = this.cleanUp;
    let start = 0;
    for (const each of trimStart) {
      if (start + each.length > end) return Infinity;
      start = afterSpace(text, text.startsWith(each, start) ? start + each.length : start);
    }
    return trimEnd.length > 0 ? afterSpace(text, start) : start;
  }
}
