import { BlockList, isIP } from "node:net";
import type { HonoRequest } from "hono";
import { forbidden } from "../../errors/errors.js";

const LOOPBACK = new BlockList();
LOOPBACK.addSubnet("127.0.0.0", 8);
LOOPBACK.addAddress("::1", "ipv6");

export function isLoopback(hostname: string): boolean {
  const host = hostname.replace(/^\[|\]$/g, "").toLowerCase();
  return host === "localhost" || (isIP(host) !== 0 && LOOPBACK.check(host, isIP(host) === 6 ? "ipv6" : "ipv4"));
}

export function isFromOtherPage(req: HonoRequest): boolean {
  const origin = req.header("origin");
  const isOther = origin !== undefined && origin.replace(/^https?:\/\//, "") !== new URL(req.url).host;
  return isOther || !["none", "same-origin"].includes(req.header("sec-fetch-site") ?? "none");
}

/**
 * With no keys every caller is an admin, so a page in the user's browser must not get to be one: not by pointing its
 * own name at 127.0.0.1, and not with an image tag, which sends no Origin but would reach the lifecycle GET routes.
 */
export function requireSameMachine(req: HonoRequest, checkHost: boolean): void {
  const url = new URL(req.url);
  if (checkHost && !isLoopback(url.hostname)) {
    throw forbidden(
      `This server has no keys, so it does not answer to the host ${url.hostname}. Use 127.0.0.1 or localhost.`,
    );
  }
  if (isFromOtherPage(req)) {
    throw forbidden(
      "This server has no keys, so other web pages may not call it. Call it from a program, or start it with --cors.",
    );
  }
}
