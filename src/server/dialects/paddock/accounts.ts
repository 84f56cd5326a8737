import { Hono } from "hono";
import { z } from "zod";
import { HOUR_MS } from "../../../input/time.js";
import { integerIn, numberIn, validate } from "../../../input/validation.js";
import type { InviteInfo } from "../../accounts/invites.js";
import { allow, callerOf } from "../../accounts/identify.js";
import { modelListSchema, rivalsIn } from "../names.js";
import { jsonBody } from "../../http/requests.js";
import type { Services } from "../services.js";

const DEFAULT_INVITE_HOURS = 7 * 24;

export const invitesSchema = z.strictObject({
  count: integerIn(1, 1000).nullish(),
  expires_in_hours: numberIn(0.0001, 24 * 365).nullish(),
  models: modelListSchema.nullish(),
});

export type NewInvite = InviteInfo & { token: string; url: string };

export function accountRoutes(services: Services): Hono {
  const { keys, invites } = services;
  return new Hono()
    .get("/account", allow("guest"), (context) => {
      const { name, role, quota = null } = callerOf(context);
      return context.json({ name, role, quota });
    })
    .get("/keys", allow("admin"), async (context) => context.json({ data: await keys.list() }))
    .post("/keys", allow("admin"), async (context) => context.json(await keys.create(await jsonBody(context))))
    .delete("/keys/:id", allow("admin"), async (context) => context.json(await keys.revoke(context.req.param("id"))))
    .get("/invites", allow("admin"), async (context) => context.json({ data: await invites.list() }))
    .post("/invites", allow("admin"), async (context) => {
      const body = validate(invitesSchema, await jsonBody(context), "invite request");
      const models = await rivalsIn(services, body.models);
      const origin = services.publicUrl(new URL(context.req.url));
      const data: NewInvite[] = [];
      while (data.length < (body.count ?? 1)) {
        const invite = await invites.create(
          Math.round((body.expires_in_hours ?? DEFAULT_INVITE_HOURS) * HOUR_MS),
          models,
        );
        data.push({ ...invite, url: `${origin}/invite/${invite.token}` });
      }
      return context.json({ data });
    })
    .delete("/invites/:id", allow("admin"), async (context) =>
      context.json(await invites.revoke(context.req.param("id"))),
    );
}

/** The link is its own key, and may be opened from any page. Opening it uses nothing up, since chat apps preview links. */
export function inviteLinkRoute({ invites }: Services): Hono {
  return new Hono().get("/invite/:token", async (context) => {
    // The console takes the token from the fragment, and says itself what is wrong with it.
    if (context.req.header("accept")?.includes("text/html")) {
      return context.redirect(`../#/invite/${encodeURIComponent(context.req.param("token"))}`);
    }
    const invite = await invites.requireValid(context.req.param("token"));
    const usage = `To vote, open this link in a browser, run "paddock vote" with it, or send its last part as a Bearer key to POST /v1/battles/next.`;
    return context.json({ ...invite, usage }, 200, { "cache-control": "no-store" });
  });
}
