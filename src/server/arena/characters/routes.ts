import type { Context } from "hono";
import { z } from "zod";
import { PaddockError } from "../../../errors/errors.js";
import { LIMITS } from "../../../input/limits.js";
import { firstTurnOf } from "../battles/scenes.js";
import { callerOf } from "../../accounts/identify.js";
import { bodyOf } from "../../http/requests.js";
import { listOf, routesTagged, deletedSchema } from "../../accounts/route.js";
import type { Arena } from "../arena.js";
import { characterInfoSchema } from "./characters.js";
import { chatInfoSchema } from "./chats.js";
import { battleViewSchema } from "../battles/record.js";
import { wholeMemory } from "../../../prompt/conversation.js";

const route = routesTagged("Arena");

function fileIn(context: Context, maxBytes: number): Promise<Buffer> {
  if (context.req.header("content-type")?.startsWith("multipart/")) {
    throw new PaddockError(
      "invalid_request",
      "Send the file itself as the body, not a form: curl --data-binary @FILE.",
    );
  }
  return bodyOf(context, maxBytes);
}

export function uploadRoutes({ characters, chats }: Pick<Arena, "characters" | "chats">) {
  return [
    route("GET /v1/characters", {
      summary: "List the characters",
      role: "guest",
      response: listOf(characterInfoSchema),
    }).handle(async (context) => ({ data: await characters.list(callerOf(context)) })),
    route("POST /v1/characters", {
      summary: "Upload a character card",
      role: "user",
      takes: "application/octet-stream",
      response: characterInfoSchema,
    }).handle(async (context) => await characters.add(await fileIn(context, LIMITS.cardFileBytes), callerOf(context))),
    route("GET /v1/characters/:id", {
      summary: "Show a character's card",
      role: "guest",
      gives: "application/json",
    }).handle(async (context) => {
      const json = await characters.json(context.req.param("id"), callerOf(context));
      return context.body(json, 200, { "content-type": "application/json" });
    }),
    route("GET /v1/characters/:id/opening", {
      summary: "Show how a chat with a character begins",
      role: "guest",
      response: battleViewSchema.pick({ bot_name: true, persona: true, messages: true }),
    }).handle(async (context) => {
      const { botName, memory, lore, messages } = firstTurnOf(
        await characters.card(context.req.param("id"), callerOf(context)),
      );
      return { bot_name: botName, persona: wholeMemory({ memory, lore }) ?? "", messages };
    }),
    route("GET /v1/chats", {
      summary: "List the saved chats",
      role: "developer",
      response: listOf(chatInfoSchema),
    }).handle(async (context) => ({ data: await chats.list(callerOf(context)) })),
    route("POST /v1/chats", {
      summary: "Upload a saved chat",
      role: "developer",
      query: z.object({ character: z.string().optional() }),
      takes: "application/octet-stream",
      response: chatInfoSchema,
    }).handle(
      async (context) =>
        await chats.add(
          await fileIn(context, LIMITS.chatFileBytes),
          context.req.valid("query").character,
          callerOf(context),
        ),
    ),
    route("DELETE /v1/characters/:id", { summary: "Remove a character", role: "user", response: deletedSchema }).handle(
      async (context) => {
        const id = context.req.param("id");
        await characters.remove(id, callerOf(context));
        return { id, deleted: true };
      },
    ),
    route("DELETE /v1/chats/:id", {
      summary: "Remove a saved chat",
      role: "developer",
      response: deletedSchema,
    }).handle(async (context) => {
      const id = context.req.param("id");
      await chats.remove(id, callerOf(context));
      return { id, deleted: true };
    }),
  ];
}
