import { type Context, Hono } from "hono";
import { PaddockError } from "../../../errors/errors.js";
import { LIMITS } from "../../../input/limits.js";
import { wholeMemory } from "../../../prompt/conversation.js";
import { firstTurnOf } from "../../arena/battles/scenes.js";
import { allow, callerOf } from "../../accounts/identify.js";
import { bodyOf } from "../../http/requests.js";
import type { Services } from "../services.js";

function fileIn(context: Context, maxBytes: number): Promise<Buffer> {
  if (context.req.header("content-type")?.startsWith("multipart/")) {
    throw new PaddockError(
      "invalid_request",
      "Send the file itself as the body, not a form: curl --data-binary @FILE.",
    );
  }
  return bodyOf(context, maxBytes);
}

export function uploadRoutes(services: Services): Hono {
  const routes = new Hono()
    .get("/characters", allow("guest"), async (context) =>
      context.json({ data: await services.arena.characters.list(callerOf(context)) }),
    )
    .post("/characters", allow("user"), async (context) =>
      context.json(await services.arena.characters.add(await fileIn(context, LIMITS.cardFileBytes), callerOf(context))),
    )
    .get("/characters/:id", allow("guest"), async (context) => {
      const json = await services.arena.characters.json(context.req.param("id"), callerOf(context));
      return context.body(json, 200, { "content-type": "application/json" });
    })
    .get("/characters/:id/opening", allow("guest"), async (context) => {
      const { botName, memory, lore, messages } = firstTurnOf(
        await services.arena.characters.card(context.req.param("id"), callerOf(context)),
      );
      return context.json({ bot_name: botName, persona: wholeMemory({ memory, lore }), messages });
    })
    .get("/chats", allow("developer"), async (context) =>
      context.json({ data: await services.arena.chats.list(callerOf(context)) }),
    )
    .post("/chats", allow("developer"), async (context) =>
      context.json(
        await services.arena.chats.add(
          await fileIn(context, LIMITS.chatFileBytes),
          context.req.query("character"),
          callerOf(context),
        ),
      ),
    );
  for (const [kind, role] of [
    ["characters", "user"],
    ["chats", "developer"],
  ] as const) {
    routes.delete(`/${kind}/:id`, allow(role), async (context) => {
      const id = context.req.param("id");
      await services.arena[kind].remove(id, callerOf(context));
      return context.json({ id, deleted: true });
    });
  }
  return routes;
}
