import type { Context, HonoRequest, MiddlewareHandler } from "hono";
import { parse } from "hono/utils/cookie";
import { isFromOtherPage, type Exposure, refuseOtherPages } from "../http/access.js";
import { ADMIN, ANONYMOUS, type Caller, KEYLESS } from "./caller.js";
import { INVITE_PREFIX, type Invites } from "./invites.js";
import type { Keys } from "./keys.js";
import { metering, type MeteringServices } from "./metering.js";
import type { Meter } from "./running.js";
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

export interface IdentifyOptions extends Exposure {
  /** An admin key that lasts as long as this process, for the command that runs it. */
  ownKey: string;
  /** Admin keys from the environment, as LocalAI takes them. */
  apiKeys?: string[];
  /** The web pages that may call it, or "*". */
  corsOrigins?: string[];
}

export const allowsOrigin = ({ corsOrigins = [] }: IdentifyOptions, origin: string | undefined): boolean =>
  origin !== undefined && (corsOrigins.includes("*") || corsOrigins.includes(origin));

/** Finds the caller, and from then on tracks and meters the request. */
export function identify(
  services: { keys: Keys; invites: Invites } & MeteringServices,
  options: IdentifyOptions,
): MiddlewareHandler {
  const { keys, invites, running } = services;
  const { ownKey, apiKeys = [] } = options;
  async function authenticate(request: HonoRequest): Promise<Caller> {
    const secret = secretIn(request);
    if (secret?.startsWith(INVITE_PREFIX)) return invites.callerWith(secret);
    // These are named by their places, since even a hash of a key that someone chose must not be stored.
    const place = secret === undefined ? -1 : [ownKey, ...apiKeys].map(hashOf).indexOf(hashOf(secret));
    if (place >= 0) return { ...ADMIN, keyId: place === 0 ? "own" : `API_KEY-${place}` };
    if (apiKeys.length === 0 && !(await keys.exist())) {
      // Another page gets to chat, and never to install or to delete.
      if (isFromOtherPage(request) && allowsOrigin(options, request.header("origin"))) {
        return { name: "web", role: "user", keyId: KEYLESS.web };
      }
      refuseOtherPages(request, options);
      return { ...ADMIN, keyId: KEYLESS.admin };
    }
    return secret === undefined ? ANONYMOUS : keys.callerWith(secret);
  }
  const meter = metering(services);
  return async (context, next) => {
    context.set("caller", await authenticate(context.req));
    await running.track(context, async () => void (await meter(context, next)));
  };
}

export const callerOf = (context: Context): Caller => context.get("caller");

/** Who is asking. A repository's name may mean another submission to each account. */
export interface Asker {
  caller: Caller;
  /** Aborts when the client leaves, or the server stops the request. */
  signal: AbortSignal;
  /** The server's own work has none. */
  meter?: Meter;
  /** LocalAI's first clients named the model in their key. */
  secret?: () => string | undefined;
}

export const askerOf = (context: Context): Asker => ({
  caller: callerOf(context),
  // The routes that take no key are not tracked.
  signal: (context.get("request") ?? context.req.raw).signal,
  meter: context.get("meter"),
  secret: () => secretIn(context.req as HonoRequest),
});
