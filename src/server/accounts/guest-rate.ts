import type { MiddlewareHandler } from "hono";
import { LRUCache } from "lru-cache";
import { PaddockError } from "../../errors/errors.js";
import { LIMITS } from "../../input/limits.js";
import { callerOf } from "./identify.js";

const WINDOW_MS = 60_000;
/** More voters than one server has in a minute. */
const MAX_COUNTED_GUESTS = 100_000;

/** An invite link can end up with anyone. A key has no rate, since one may stand for a whole app. */
export function limitGuestRate(): MiddlewareHandler {
  const windows = new LRUCache<string, { requests: number }>({
    maxSize: MAX_COUNTED_GUESTS,
    sizeCalculation: () => 1,
    ttl: WINDOW_MS,
  });
  return (context, next) => {
    const { name, role } = callerOf(context);
    if (role !== "guest") return next();
    const window = windows.get(name) ?? { requests: 0 };
    if (window.requests === 0) windows.set(name, window);
    if (++window.requests <= LIMITS.guestRequestsPerMinute) return next();
    const seconds = Math.max(1, Math.ceil(windows.getRemainingTTL(name) / 1000));
    context.header("retry-after", String(seconds));
    throw new PaddockError(
      "quota_exceeded",
      `This invite has made ${LIMITS.guestRequestsPerMinute} requests in a minute, which is the limit. Try again in ${seconds} s.`,
    );
  };
}
