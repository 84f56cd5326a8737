import { z } from "zod";
import { boundedArray } from "../../input/validation.js";
import { type Caller, mayManage } from "../accounts/caller.js";
import { askerOf, callerOf } from "../accounts/identify.js";
import { listOf, routesTagged } from "../accounts/route.js";
import type { Database } from "../db/schema.js";
import {
  addCharacters,
  addedCharacters,
  BUILT_IN,
  MAX_CHARACTERS,
  probedCharacterSchema,
  removeCharacter,
} from "./characters.js";
import type { Evaluations } from "./evaluations.js";
import { evaluationInfoSchema, evaluationsOf } from "./results.js";
import { evaluationChangeSchema, evaluationSettingsSchema, readEvaluationSettings } from "./settings.js";

const route = routesTagged("Evaluations and training");

const characterInfoSchema = probedCharacterSchema.safeExtend({ built_in: z.boolean() });
export type ProbedCharacterInfo = z.infer<typeof characterInfoSchema>;
const characterListSchema = listOf(characterInfoSchema);

const charactersSchema = z.strictObject({ characters: boundedArray(probedCharacterSchema, 1, MAX_CHARACTERS) });

interface RouteServices {
  db: Database;
  evaluations: Evaluations;
  submissions: { require(name: string, caller: Caller): Promise<{ id: string; developer: string }> };
}

export function evaluationRoutes({ db, evaluations, submissions }: RouteServices) {
  async function characters(): Promise<{ data: ProbedCharacterInfo[] }> {
    const all = [...BUILT_IN, ...(await addedCharacters(db))];
    return { data: all.map((character) => ({ ...character, built_in: BUILT_IN.includes(character) })) };
  }
  return [
    route("GET /v1/submissions/:id/evaluations", {
      summary: "Show a submission's evaluations",
      role: "user",
      response: listOf(evaluationInfoSchema).extend({ submission_id: z.string() }),
      compresses: true,
    }).handle(async (context) => {
      const { id, developer } = await submissions.require(context.req.param("id"), callerOf(context));
      // A reason may name the server's folders, or its judge's address.
      const isOwn = mayManage(callerOf(context), developer);
      const data = (await evaluationsOf(db, id)).map((info) => ({
        ...info,
        reason: isOwn ? info.reason : info.reason && "Its owner can read why.",
      }));
      return { submission_id: id, data };
    }),
    route("GET /v1/evaluation/settings", {
      summary: "Show the settings for evaluations",
      role: "admin",
      response: evaluationSettingsSchema,
    }).handle(() => readEvaluationSettings(db)),
    route("PATCH /v1/evaluation/settings", {
      summary: "Change the settings for evaluations",
      role: "admin",
      body: evaluationChangeSchema,
      what: "evaluation settings",
      response: evaluationSettingsSchema,
    }).handle(async (context) => {
      const changes = context.req.valid("json");
      return await evaluations.configure(changes, askerOf(context));
    }),
    route("GET /v1/evaluation/characters", {
      summary: "List the probed characters",
      role: "admin",
      response: characterListSchema,
    }).handle(() => characters()),
    route("POST /v1/evaluation/characters", {
      summary: "Add characters and their probes",
      role: "admin",
      body: charactersSchema,
      what: "characters",
      response: characterListSchema,
    }).handle(async (context) => {
      await addCharacters(db, context.req.valid("json").characters);
      await evaluations.catchUp();
      return await characters();
    }),
    route("DELETE /v1/evaluation/characters/:name", {
      summary: "Remove a probed character",
      role: "admin",
      response: characterListSchema,
    }).handle(async (context) => {
      await removeCharacter(db, context.req.param("name"));
      await evaluations.catchUp();
      return await characters();
    }),
  ];
}
