import type { Context, HonoRequest, MiddlewareHandler } from "hono";
import { parse } from "hono/utils/cookie";
import { LRUCache } from "lru-cache";
import { PaddockError } from "../../errors/errors.js";
import { LIMITS } from "../../input/limits.js";
import { isFromOtherPage, type Reach, refuseOtherPages } from "../http/access.js";
import { ADMIN, ANONYMOUS, type Caller } from "./caller.js";
import { INVITE_PREFIX, type Invites } from "./invites.js";
import type { Keys } from "./keys.js";
import { hashOf } from "./secrets.js";

declare module "hono" {
  interface ContextVariableMap {
    caller: Caller;
  }
}

/** Chaiverse's old client uses a header of its own, and its new one sends "Bearer None" when it has no key. */
export function secretIn(request: HonoRequest): string | undefined {
  const bearer = /^Bearer +(.*)$/i.exec(request.header("authorization") ?? "")?.[1];
  // A browser sends its cookies for any page that asks it to.
  const cookie = isFromOtherPage(request) ? undefined : parse(request.header("cookie") ?? "", "token").token;
  const given = [bearer, ...["developer_key", "x-api-key", "xi-api-key"].map((name) => request.header(name)), cookie];
  return given.map((secret) => secret?.trim()).find((secret) => secret && secret !== "None");
}

export interface IdentifyOptions extends Reach {
  /** An admin key that lasts as long as this process, for the command that runs it. */
  ownKey: string;
  /** Admin keys from the environment, as LocalAI takes them. */
  apiKeys?: string[];
  /** The web pages that may call it, or "*". */
  corsOrigins?: string[];
}

export const allowsOrigin = ({ corsOrigins = [] }: IdentifyOptions, origin: string | undefined): boolean =>
  origin !== undefined && (corsOrigins.includes("*") || corsOrigins.includes(origin));

export function identify(
  { keys, invites }: { keys: Keys; invites: Invites },
  options: IdentifyOptions,
): MiddlewareHandler {
  const { ownKey, apiKeys = [] } = options;
  async function authenticate(request: HonoRequest): Promise<Caller> {
    const secret = secretIn(request);
    if (secret?.startsWith(INVITE_PREFIX)) return invites.callerWith(secret);
    if (apiKeys.length === 0 && !(await keys.exist())) {
      // Another page gets to chat, and never to install or to delete.
      if (isFromOtherPage(request) && allowsOrigin(options, request.header("origin"))) {
        return { name: "web", role: "user" };
      }
      refuseOtherPages(request, options);
      return ADMIN;
    }
    if (secret === undefined) return ANONYMOUS;
    return [ownKey, ...apiKeys].map(hashOf).includes(hashOf(secret)) ? ADMIN : keys.callerWith(secret);
  }
  return async (context, next) => {
    context.set("caller", await authenticate(context.req));
    await next();
  };
}

export const callerOf = (context: Context): Caller => context.get("caller");

/** Who is asking. A repository's name may mean another submission to each account. */
export interface Asker {
  caller: Caller;
  signal: AbortSignal;
  /** LocalAI's first clients named the model in their key. */
  secret?: () => string | undefined;
}

export const askerOf = (context: Context): Asker => ({
  caller: callerOf(context),
  signal: context.req.raw.signal,
  secret: () => secretIn(context.req as HonoRequest),
});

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
