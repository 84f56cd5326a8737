import { z } from "zod";
import { HOUR_MS } from "../../input/time.js";
import { integerIn, numberIn } from "../../input/validation.js";
import { modelListSchema } from "../http/requests.js";
import { ROLES } from "./caller.js";
import { type Asker, askerOf, callerOf } from "./identify.js";
import { inviteInfoSchema, type Invites } from "./invites.js";
import { keyInfoSchema, type Keys, newKeySchema } from "./keys.js";
import { listOf, routesTagged } from "./route.js";

const route = routesTagged("Access");

const DEFAULT_INVITE_HOURS = 7 * 24;

const invitesSchema = z.strictObject({
  count: integerIn(1, 1000).nullish(),
  expires_in_hours: numberIn(0.0001, 24 * 365).nullish(),
  models: modelListSchema.nullish(),
});

const newInviteSchema = inviteInfoSchema.extend({ token: z.string(), url: z.string() });
export type NewInvite = z.infer<typeof newInviteSchema>;

interface RouteServices {
  keys: Keys;
  invites: Invites;
  /** The ids of the models that an invite names. */
  rivalsIn: (names: string[] | null | undefined, asker: Asker) => Promise<string[] | undefined>;
  publicUrl: (called: URL) => string;
}

export function accountRoutes(services: RouteServices) {
  const { keys, invites } = services;
  return [
    route("GET /v1/account", {
      summary: "Show the caller's name and role",
      role: "guest",
      response: z.object({ name: z.string(), role: z.enum(ROLES), quota: z.number().nullable() }),
    }).handle((context) => {
      const { name, role, quota = null } = callerOf(context);
      return { name, role, quota };
    }),
    route("GET /v1/keys", { summary: "List the keys", role: "admin", response: listOf(keyInfoSchema) }).handle(
      async () => ({ data: await keys.list() }),
    ),
    route("POST /v1/keys", {
      summary: "Make a key",
      role: "admin",
      body: newKeySchema,
      what: "key",
      response: keyInfoSchema.extend({ key: z.string() }),
    }).handle((context) => keys.create(context.req.valid("json"))),
    route("DELETE /v1/keys/:id", { summary: "Revoke a key", role: "admin", response: keyInfoSchema }).handle(
      (context) => keys.revoke(context.req.param("id")),
    ),
    route("GET /v1/invites", { summary: "List the invites", role: "admin", response: listOf(inviteInfoSchema) }).handle(
      async () => ({ data: await invites.list() }),
    ),
    route("POST /v1/invites", {
      summary: "Make invites",
      role: "admin",
      body: invitesSchema,
      what: "invite request",
      response: listOf(newInviteSchema),
    }).handle(async (context) => {
      const body = context.req.valid("json");
      const models = await services.rivalsIn(body.models, askerOf(context));
      const origin = services.publicUrl(new URL(context.req.url));
      const data: NewInvite[] = [];
      while (data.length < (body.count ?? 1)) {
        const invite = await invites.create(
          Math.round((body.expires_in_hours ?? DEFAULT_INVITE_HOURS) * HOUR_MS),
          models,
        );
        data.push({ ...invite, url: `${origin}/invite/${invite.token}` });
      }
      return { data };
    }),
    route("DELETE /v1/invites/:id", { summary: "Revoke an invite", role: "admin", response: inviteInfoSchema }).handle(
      (context) => invites.revoke(context.req.param("id")),
    ),
  ];
}

/** The link is its own key, and may be opened from any page. Opening it uses nothing up, since chat apps preview links. */
export function inviteLinkRoute({ invites }: Pick<RouteServices, "invites">) {
  return [
    route("GET /invite/:token", {
      summary: "Open an invite's link",
      role: "anonymous",
      response: inviteInfoSchema.extend({ usage: z.string() }),
      gives: "text/html",
    }).handle(async (context) => {
      // The console takes the token from the fragment, and says itself what is wrong with it.
      if (context.req.header("accept")?.includes("text/html")) {
        return context.redirect(`../#/invite/${encodeURIComponent(context.req.param("token"))}`);
      }
      const invite = await invites.requireValid(context.req.param("token"));
      const usage = `To vote, open this link in a browser, run "paddock vote" with it, or send its last part as a Bearer key to POST /v1/battles/next.`;
      context.header("cache-control", "no-store");
      return { ...invite, usage };
    }),
  ];
}
