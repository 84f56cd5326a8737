// The routes that are not yet declared where they are mounted.
import type { RouterRoute } from "hono/types";
import type { Role } from "../../accounts/caller.js";
import type { RouteDeclaration } from "../../accounts/route.js";
import { DIALECTS } from "./dialects.js";
import { OWN } from "./own.js";

const OPERATIONS = new Map(
  Object.entries({ ...DIALECTS, ...OWN }).flatMap(([tag, operations]) =>
    Object.entries(operations).flatMap(([routes, operation]) =>
      routes
        .split(", ")
        .map(
          (route) => [route, { tag, ...(typeof operation === "string" ? { summary: operation } : operation) }] as const,
        ),
    ),
  ),
);

export function undeclared({
  method,
  path: pattern,
  handler,
}: RouterRoute): (RouteDeclaration & { tag: string }) | undefined {
  const path = pattern.replace(/:(\w+)(\{[^}]*\})?/g, "{$1}");
  const operation = OPERATIONS.get(`${method} ${path}`) ?? OPERATIONS.get(`${method} ${path.replace(/^\/v1/, "")}`);
  return operation && { ...operation, role: (handler as { role?: Role }).role ?? "anonymous" };
}
