import type { Sampling } from "../../protocol/parameters.js";

/** At the usual base, a repeat this long is already beyond any logit. */
const MAX_REPEAT_TOKENS = 256;
const MAX_PENALTY = 1e30;

/** "Don't repeat yourself": what to take from the logit of each token that would lengthen a repeat of earlier text. */
export function dryPenalties(
  history: readonly number[],
  settings: Sampling,
  textOf: (token: number) => string,
): Map<number, number> {
  const { dry_multiplier: multiplier, dry_base: base, dry_sequence_breakers: breakers } = settings;
  const allowedLength = settings.dry_allowed_length;
  const window = settings.dry_penalty_last_n === -1 ? Infinity : settings.dry_penalty_last_n;
  const breaks = (text: string): boolean => breakers.some((breaker) => text.includes(breaker));
  const [last, first] = [history.length - 1, Math.max(0, history.length - window)];
  // A repeat does not reach back past a breaker.
  let limit = 0;
  for (let recent = ""; limit < MAX_REPEAT_TOKENS && last - limit >= first; limit++) {
    if (breaks((recent = textOf(history[last - limit] as number) + recent))) break;
  }
  const longest = new Map<number, number>();
  for (let end = first; end < last && limit >= allowedLength; end++) {
    let length = 0;
    while (length < limit && end - length >= first && history[end - length] === history[last - length]) length++;
    const next = history[end + 1] as number;
    if (length >= allowedLength && length >= (longest.get(next) ?? 0)) longest.set(next, length);
  }
  return new Map(
    [...longest]
      .filter(([token]) => !breaks(textOf(token)))
      .map(([token, length]) => [token, Math.min(MAX_PENALTY, multiplier * base ** (length - allowedLength))]),
  );
}
