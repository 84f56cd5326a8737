import { Hono } from "hono";
import { compress } from "hono/compress";
import { z } from "zod";
import { boundedArray, validate } from "../../../input/validation.js";
import { mayManage } from "../../accounts/caller.js";
import {
  addCharacters,
  addedCharacters,
  BUILT_IN,
  MAX_CHARACTERS,
  type ProbedCharacter,
  probedCharacterSchema,
  removeCharacter,
} from "../../evaluation/characters.js";
import { evaluationsOf } from "../../evaluation/results.js";
import { evaluationChangeSchema, readEvaluationSettings } from "../../evaluation/settings.js";
import { allow, callerOf } from "../../accounts/identify.js";
import { jsonBody } from "../../http/requests.js";
import type { Services } from "../services.js";

export type ProbedCharacterInfo = ProbedCharacter & { built_in: boolean };

export const charactersSchema = z.strictObject({ characters: boundedArray(probedCharacterSchema, 1, MAX_CHARACTERS) });

export function evaluationRoutes({ db, evaluations, submissions }: Services): Hono {
  async function characters(): Promise<{ data: ProbedCharacterInfo[] }> {
    const all = [...BUILT_IN, ...(await addedCharacters(db))];
    return { data: all.map((character) => ({ ...character, built_in: BUILT_IN.includes(character) })) };
  }
  return new Hono()
    .get("/submissions/:id/evaluations", allow("user"), compress(), async (context) => {
      const { id, developer } = await submissions.require(context.req.param("id"));
      // A reason may name the server's folders, or its judge's address.
      const isOwn = mayManage(callerOf(context), developer);
      const data = (await evaluationsOf(db, id)).map((info) => ({
        ...info,
        reason: isOwn ? info.reason : info.reason && "Its owner can read why.",
      }));
      return context.json({ submission_id: id, data });
    })
    .get("/evaluation/settings", allow("admin"), async (context) => context.json(await readEvaluationSettings(db)))
    .patch("/evaluation/settings", allow("admin"), async (context) => {
      const changes = validate(evaluationChangeSchema, await jsonBody(context), "evaluation settings");
      return context.json(await evaluations.configure(changes, context.req.raw.signal));
    })
    .get("/evaluation/characters", allow("admin"), async (context) => context.json(await characters()))
    .post("/evaluation/characters", allow("admin"), async (context) => {
      await addCharacters(db, validate(charactersSchema, await jsonBody(context), "characters").characters);
      await evaluations.catchUp();
      return context.json(await characters());
    })
    .delete("/evaluation/characters/:name", allow("admin"), async (context) => {
      await removeCharacter(db, context.req.param("name"));
      await evaluations.catchUp();
      return context.json(await characters());
    });
}
