import { z } from "zod";
import type { Logger } from "pino";
import { LIMITS } from "../../../input/limits.js";
import { integerIn } from "../../../input/validation.js";
import { callerOf } from "../../accounts/identify.js";
import { routesTagged } from "../../accounts/route.js";
import { battleViewSchema, sideSchema } from "./record.js";
import { WINNERS } from "../../db/arena-schema.js";
import type { Arena } from "../arena.js";
import type { Retirer } from "../retirer.js";

const route = routesTagged("Arena");

const MESSAGE_RULE = `must be text of 1 to ${LIMITS.battleMessageChars} characters`;
const message = z.string(MESSAGE_RULE).trim().min(1, MESSAGE_RULE).max(LIMITS.battleMessageChars, MESSAGE_RULE);

const openingSchema = z.strictObject({
  character: z.string().max(200),
  message,
  user_name: z.string().trim().min(1).max(LIMITS.nameChars).nullish(),
  greeting: integerIn(0, 1000).nullish(),
});
const continuationSchema = z.strictObject({ message, side: sideSchema.nullish() });
const voteSchema = z.strictObject({ winner: z.enum(WINNERS) });

interface RouteServices {
  arena: Arena;
  retirer: Retirer;
  log: Logger;
  sweep: () => Promise<void>;
}

export function battleRoutes(services: RouteServices) {
  return [
    route("POST /v1/battles", {
      summary: "Start a battle",
      role: "guest",
      body: openingSchema,
      what: "battle request",
      response: battleViewSchema,
    }).handle(async (context) => {
      const { user_name: userName, ...opening } = context.req.valid("json");
      return await services.arena.battles.start({ ...opening, userName }, callerOf(context), context.req.raw.signal);
    }),
    route("POST /v1/battles/next", {
      summary: "Take the next battle",
      role: "guest",
      response: battleViewSchema,
    }).handle((context) => services.arena.battles.next(callerOf(context), context.req.raw.signal)),
    route("GET /v1/battles/:id", { summary: "Show a battle", role: "guest", response: battleViewSchema }).handle(
      (context) => services.arena.battles.get(context.req.param("id"), callerOf(context)),
    ),
    route("POST /v1/battles/:id/continue", {
      summary: "Go on with the conversation, as a new battle",
      role: "guest",
      body: continuationSchema,
      what: "battle request",
      response: battleViewSchema,
    }).handle(async (context) => {
      const body = context.req.valid("json");
      return await services.arena.battles.carryOn(
        context.req.param("id"),
        body,
        callerOf(context),
        context.req.raw.signal,
      );
    }),
    route("POST /v1/battles/:id/vote", {
      summary: "Vote",
      role: "guest",
      body: voteSchema,
      what: "vote",
      response: battleViewSchema,
    }).handle(async (context) => {
      const { winner } = context.req.valid("json");
      const battle = await services.arena.vote(context.req.param("id"), winner, callerOf(context));
      // The vote stands whatever happens here, and the next sweep tries again.
      const retired = await services.retirer
        .retireIfAutomatic()
        .catch((error: unknown) => services.log.error({ err: error }, "Retirement failed"));
      if (retired) void services.sweep();
      return battle;
    }),
  ];
}
