import { Hono } from "hono";
import { z } from "zod";
import { LIMITS } from "../../../input/limits.js";
import { integerIn, validate } from "../../../input/validation.js";
import { allow, callerOf } from "../../accounts/identify.js";
import { jsonBody } from "../../http/requests.js";
import type { Services } from "../services.js";

const MESSAGE_RULE = `must be text of 1 to ${LIMITS.battleMessageChars} characters`;
const message = z.string(MESSAGE_RULE).trim().min(1, MESSAGE_RULE).max(LIMITS.battleMessageChars, MESSAGE_RULE);

export const openingSchema = z.strictObject({
  character: z.string().max(200),
  message,
  user_name: z.string().trim().min(1).max(LIMITS.nameChars).nullish(),
  greeting: integerIn(0, 1000).nullish(),
});
export const continuationSchema = z.strictObject({ message, side: z.enum(["a", "b"]).nullish() });
export const voteSchema = z.strictObject({ winner: z.enum(["a", "b", "tie", "both_bad"]) });

export function battleRoutes(services: Services): Hono {
  return new Hono()
    .post("/", allow("guest"), async (context) => {
      const { user_name: userName, ...opening } = validate(openingSchema, await jsonBody(context), "battle request");
      return context.json(
        await services.arena.battles.start({ ...opening, userName }, callerOf(context), context.req.raw.signal),
      );
    })
    .post("/next", allow("guest"), async (context) =>
      context.json(await services.arena.battles.next(callerOf(context), context.req.raw.signal)),
    )
    .get("/:id", allow("guest"), async (context) =>
      context.json(await services.arena.battles.get(context.req.param("id"), callerOf(context))),
    )
    .post("/:id/continue", allow("guest"), async (context) => {
      const body = validate(continuationSchema, await jsonBody(context), "battle request");
      return context.json(
        await services.arena.battles.carryOn(context.req.param("id"), body, callerOf(context), context.req.raw.signal),
      );
    })
    .post("/:id/vote", allow("guest"), async (context) => {
      const { winner } = validate(voteSchema, await jsonBody(context), "vote");
      const battle = await services.arena.vote(context.req.param("id"), winner, callerOf(context));
      // The vote stands whatever happens here, and the next sweep tries again.
      const retired = await services.retirer
        .retireIfAutomatic()
        .catch((error: unknown) => services.log.error({ err: error }, "Retirement failed"));
      if (retired) void services.sweep();
      return context.json(battle);
    });
}
