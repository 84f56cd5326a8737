import { PaddockError } from "../../../errors/errors.js";
import { type Route, route, type RouteAddress } from "../../accounts/route.js";

/** Routes of LocalAI that paddock knows of, by what they are for. */
const UNSERVED: Record<string, RouteAddress[]> = {
  "realtime sessions": ["GET /v1/realtime", "POST /v1/realtime/sessions"],
  inpainting: ["POST /v1/images/inpainting", "POST /v1/images/edits"],
  upscaling: ["POST /v1/images/upscale"],
};

export const unservedRoutes: Route[] = Object.entries(UNSERVED).map(([what, addresses]) =>
  route(addresses, "user", `Answers 501: paddock does not serve ${what}`)
    .with({ effect: "none" })
    .handle(() => {
      throw new PaddockError(
        "not_implemented",
        `paddock does not serve ${what}. Send these requests to another server.`,
      );
    }),
);
