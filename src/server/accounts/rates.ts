import { z } from "zod";
import { DAY_MS } from "../../input/time.js";
import { integerIn } from "../../input/validation.js";

export const MINUTE_MS = 60_000;
/** Beyond any real use, and far within what a float counts exactly. */
const MAX_RATE = 1e12;

/** The limits that a key can have. */
export const RATES = {
  requests_per_minute: { unit: "requests", period: "minute", lengthMs: MINUTE_MS },
  tokens_per_minute: { unit: "tokens", period: "minute", lengthMs: MINUTE_MS },
  tokens_per_day: { unit: "tokens", period: "day", lengthMs: DAY_MS },
} as const;
export type RateName = keyof typeof RATES;
export const RATE_NAMES = Object.keys(RATES) as RateName[];

export const eachRate = <T>(valueOf: (name: RateName) => T): Record<RateName, T> =>
  Object.fromEntries(RATE_NAMES.map((name) => [name, valueOf(name)])) as Record<RateName, T>;

/** Null is no limit. */
export type RateLimits = Record<RateName, number | null>;
export const rateLimitsSchema = z.strictObject(eachRate(() => integerIn(1, MAX_RATE).nullish()));

/** `leftMs` is the time to its end. */
export const savedWindowSchema = z.object({ limit: z.number(), used: z.number(), leftMs: z.number() });
export type SavedWindow = z.infer<typeof savedWindowSchema>;

/**
 * Counts against one limit. A window begins with its first use. A reply's length is known only afterwards, so what goes
 * past the limit is carried into the next windows. Times are monotonic.
 */
export class RateWindow {
  private used = 0;
  private endsAt = -Infinity;

  constructor(
    private limit: number,
    private readonly lengthMs: number,
  ) {}

  static restored({ limit, used, leftMs }: SavedWindow, lengthMs: number, now: number): RateWindow {
    return Object.assign(new RateWindow(limit, lengthMs), { used, endsAt: now + leftMs });
  }

  saved(now: number): SavedWindow {
    this.advance(now);
    return { limit: this.limit, used: this.used, leftMs: Math.max(0, this.endsAt - now) };
  }

  /** What was allowed under the old limit is no debt under the new one. */
  setLimit(limit: number, now: number): void {
    if (limit === this.limit) return;
    this.advance(now);
    [this.limit, this.used] = [limit, Math.min(this.used, limit)];
  }

  add(amount: number, now: number): void {
    this.advance(now);
    if (this.used === 0) this.endsAt = now + this.lengthMs;
    this.used += amount;
  }

  /** How long until there is room, if `running` more are added now. */
  waitMs(running: number, now: number): number {
    this.advance(now);
    const fullWindows = Math.floor((this.used + running) / this.limit);
    if (fullWindows === 0) return 0;
    return (this.used > 0 ? this.endsAt - now : this.lengthMs) + (fullWindows - 1) * this.lengthMs;
  }

  private advance(now: number): void {
    if (this.used === 0 || now < this.endsAt) return;
    const ended = 1 + Math.floor((now - this.endsAt) / this.lengthMs);
    this.used = Math.max(0, this.used - ended * this.limit);
    this.endsAt += ended * this.lengthMs;
  }
}
