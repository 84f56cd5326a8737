import { Hono } from "hono";
import { PaddockError } from "../../../errors/errors.js";
import { allow } from "../../accounts/identify.js";

/** Routes of LocalAI that paddock knows of, by what they are for. */
export const UNSERVED: Record<string, string[]> = {
  "realtime sessions": ["GET /v1/realtime", "POST /v1/realtime/sessions"],
  inpainting: ["POST /v1/images/inpainting", "POST /v1/images/edits"],
  upscaling: ["POST /v1/images/upscale"],
};

export function unservedRoutes(): Hono {
  const routes = new Hono();
  for (const [what, each] of Object.entries(UNSERVED)) {
    for (const [method = "", path = ""] of each.map((route) => route.split(" "))) {
      routes.on(method, path, allow("user"), () => {
        throw new PaddockError(
          "not_implemented",
          `paddock does not serve ${what}. Send these requests to another server.`,
        );
      });
    }
  }
  return routes;
}
