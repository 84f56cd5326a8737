import { BlockList, isIP } from "node:net";
import type { HonoRequest, MiddlewareHandler } from "hono";
import { forbidden, notFound } from "../../errors/errors.js";

const LOOPBACK = new BlockList();
LOOPBACK.addSubnet("127.0.0.0", 8);
LOOPBACK.addAddress("::1", "ipv6");

export function isLoopback(hostname: string): boolean {
  const host = hostname.replace(/^\[|\]$/g, "").toLowerCase();
  return host === "localhost" || (isIP(host) !== 0 && LOOPBACK.check(host, isIP(host) === 6 ? "ipv6" : "ipv4"));
}

const has = (req: HonoRequest, ...headers: string[]): boolean => headers.some((name) => req.header(name) !== undefined);

/** Every browser names Gecko. Programs that borrow "Mozilla/5.0", as PowerShell and Qt do, stop short of that. */
const namesBrowser = (req: HonoRequest): boolean => req.header("user-agent")?.includes("Gecko") ?? false;

/**
 * A browser sends Sec-Fetch-* only to HTTPS and to a few spellings of loopback, and a page can hide its Origin and
 * Referer. No page can remove Accept-Language. Node's fetch sends that too, but with a Sec-Fetch-Mode that has no
 * Sec-Fetch-Site beside it, which no browser does.
 */
const mayBeBrowser = (req: HonoRequest): boolean =>
  namesBrowser(req) ||
  has(req, "origin", "referer", "sec-fetch-site") ||
  (has(req, "accept-language") && !has(req, "sec-fetch-mode"));

/** Only a script can add these, and one of another origin must then send its Origin. Basic credentials can be ambient. */
const hasScriptHeader = (req: HonoRequest): boolean =>
  has(req, "x-requested-with", "x-api-key", "xi-api-key", "developer_key") ||
  /^Bearer\b/i.test(req.header("authorization") ?? "");

/** Whether another web page may have caused the request. A browser has to show that none did. */
export function isFromOtherPage(req: HonoRequest): boolean {
  const [origin, site] = [req.header("origin"), req.header("sec-fetch-site")];
  if (origin !== undefined && origin.replace(/^https?:\/\//, "") !== new URL(req.url).host) return true;
  // "none" is the address bar, but also a prefetch that a page asked for.
  if (site !== undefined) return site !== "same-origin" && (site !== "none" || has(req, "sec-purpose"));
  // A browser gives the Origin of every other method.
  const isRead = ["GET", "HEAD"].includes(req.raw.method);
  return isRead && origin === undefined && namesBrowser(req) && !hasScriptHeader(req);
}

/** Names that a stranger's DNS server cannot answer for. */
const LOCAL_NAME = /^[^.]+$|\.(local|localhost|lan|internal|home\.arpa)$/;

/** Whether the host may be a web page's own name, which its owner has pointed at this machine. */
function mayBeRebound(req: HonoRequest, hostname: string, { isPublic, publicUrl }: Exposure): boolean {
  if (!isPublic) return !isLoopback(hostname);
  // Programs on a network use any name. A page that gets Sec-Fetch-Site has a certificate for its name.
  if (!(namesBrowser(req) || has(req, "origin")) || has(req, "sec-fetch-site")) return false;
  return !(
    isIP(hostname) !== 0 ||
    LOCAL_NAME.test(hostname) ||
    (publicUrl && new URL(publicUrl).hostname === hostname)
  );
}

export interface Exposure {
  /** Listening beyond loopback. */
  isPublic: boolean;
  publicUrl?: string;
}

/** With no keys every caller is an admin, so a page in the user's browser must not get to be one. */
export function refuseOtherPages(req: HonoRequest, reach: Exposure): void {
  const { hostname } = new URL(req.url);
  if (mayBeRebound(req, hostname, reach)) {
    const remedy = reach.isPublic ? "Use its IP address, or set PADDOCK_PUBLIC_URL" : "Use 127.0.0.1 or localhost";
    throw forbidden(`This server has no keys, so it does not answer to the host ${hostname}. ${remedy}.`);
  }
  if (isFromOtherPage(req)) {
    throw forbidden(
      "This server has no keys, so other web pages may not call it. Call it from the console or a program, or start it with --cors.",
    );
  }
}

/**
 * What a GET does besides reading. Browsers send GETs that no one meant, for images, links and prefetches. So one that
 * "changes" state is for programs alone, and one that "computes", such as by loading a model, for scripts too.
 */
export type Effect = "none" | "computes" | "changes";

export function requireIntent(req: HonoRequest, effect: Effect): void {
  const { method } = req.raw;
  if (effect === "none" || !["GET", "HEAD"].includes(method)) return;
  // Hono answers HEAD with the GET handler, and a link checker must not delete a model.
  if (effect === "changes" && method === "HEAD") throw notFound("This route changes something. Use POST.");
  if (!mayBeBrowser(req)) return;
  if (effect === "changes") throw forbidden("This route changes something, so a browser may not GET it. Use POST.");
  if (has(req, "origin") || hasScriptHeader(req) || req.header("sec-fetch-site") === "same-origin") return;
  throw forbidden(
    "This route starts work, so a link or a tag may not call it. Call it from a program, or send a key or X-Requested-With.",
  );
}

/** Another page may not frame an answer, run it as a script, or learn its status from a tag's events. */
export const forbidEmbedding: MiddlewareHandler = async (context, next) => {
  await next();
  const { headers } = context.res;
  headers.set("cross-origin-resource-policy", "same-origin");
  headers.set("x-content-type-options", "nosniff");
  headers.set("x-frame-options", "DENY");
};
