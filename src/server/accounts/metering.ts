import type { Context, MiddlewareHandler } from "hono";
import { LRUCache } from "lru-cache";
import ms from "ms";
import { PaddockError } from "../../errors/errors.js";
import { LIMITS } from "../../input/limits.js";
import type { Caller } from "./caller.js";
import { MINUTE_MS, type RateName, RATES, RateWindow } from "./rates.js";
import type { Meter, RunningRequests } from "./running.js";
import { amountOf, type Usage, type UsageCounts } from "./usage.js";

declare module "hono" {
  interface ContextVariableMap {
    meter: Meter;
  }
}

/** More voters than one server has in a minute. */
const MAX_COUNTED_GUESTS = 100_000;

const meters = new WeakMap<AbortSignal, Meter>();

/** For work that is handed only a request's signal. Any other signal has none. */
export const meterOf = (signal: AbortSignal): Meter | undefined => meters.get(signal);

function refusal(context: Context, waitMs: number, explain: (wait: string) => string): PaddockError {
  const seconds = Math.max(1, Math.ceil(waitMs / 1000));
  context.header("retry-after", String(seconds));
  // OpenAI's and Anthropic's clients would otherwise sleep for all of that time, and say nothing.
  if (waitMs > MINUTE_MS) context.header("x-should-retry", "false");
  return new PaddockError("quota_exceeded", explain(seconds < 120 ? `${seconds} s` : ms(waitMs, { long: true })));
}

export interface MeteringServices {
  usage: Usage;
  running: RunningRequests;
  metrics: { countUsage(caller: Caller, counts: Partial<UsageCounts>): void };
}

/** Gives each request its meter, and holds keys and invites to their limits. */
export function metering({ usage, running, metrics }: MeteringServices): MiddlewareHandler {
  const guests = new LRUCache<string, RateWindow>({ maxSize: MAX_COUNTED_GUESTS, sizeCalculation: () => 1 });

  function count(caller: Caller, counts: Partial<UsageCounts>): void {
    usage.add(caller.keyId ?? caller.name, caller.name, counts);
    metrics.countUsage(caller, counts);
  }

  /** An invite link can end up with anyone, so every request counts, and not only those that compute. */
  function admitGuest(context: Context, name: string): void {
    const limit = LIMITS.guestRequestsPerMinute;
    const window = guests.get(name) ?? new RateWindow(limit, MINUTE_MS);
    guests.set(name, window);
    const waitMs = window.waitMs(0, usage.now());
    if (waitMs === 0) return window.add(1, usage.now());
    throw refusal(
      context,
      waitMs,
      (wait) => `This invite has made ${limit} requests in a minute, which is the limit. Try again in ${wait}.`,
    );
  }

  /** The tokens of the key's running requests count already, so that a long reply hides nothing. */
  function admitKey(context: Context, { keyId, limits }: Caller, windows: ReadonlyMap<RateName, RateWindow>): void {
    const own = running.all().filter(({ caller }) => caller.keyId === keyId);
    const waits = [...windows].map(([name, window]) => {
      const unfinished = own.reduce((sum, request) => sum + amountOf(name, request.tokens), 0);
      return { name, waitMs: window.waitMs(unfinished, usage.now()) };
    });
    const { name, waitMs } = waits.reduce((a, b) => (b.waitMs > a.waitMs ? b : a));
    if (waitMs === 0) return;
    throw refusal(
      context,
      waitMs,
      (wait) =>
        `This key has used its limit of ${limits?.[name]} ${RATES[name].unit} a ${RATES[name].period}. Try again in ${wait}, ` +
        `or ask an admin to run "paddock keys limit ${keyId} --${name.replaceAll("_", "-")} N".`,
    );
  }

  return async (context, next) => {
    const request = context.get("request");
    const { caller } = request;
    if (caller.role === "guest") admitGuest(context, caller.name);
    const windows = caller.limits && (await usage.windowsOf(caller.keyId as string, caller.limits));
    let isAdmitted = false;
    context.set("meter", () => {
      request.stopped.throwIfAborted();
      if (!isAdmitted) {
        if (windows?.size) admitKey(context, caller, windows);
        isAdmitted = true;
        count(caller, { requests: 1 });
        request.atEnd(() => count(caller, request.tokens));
      }
      return request.newTally();
    });
    meters.set(request.signal, context.get("meter"));
    await next();
  };
}
