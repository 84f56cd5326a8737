import { z } from "zod";
import { type Caller, mayManage } from "../accounts/caller.js";
import { listOf, route } from "../accounts/route.js";
import type { Database } from "../db/schema.js";
import { addCharacters, charactersSchema, probedCharacters, probedInfoSchema, removeCharacter } from "./characters.js";
import type { Evaluations } from "./evaluations.js";
import { evaluationInfoSchema, evaluationsOf } from "./results.js";
import { evaluationChangeSchema, evaluationSettingsSchema, readEvaluationSettings } from "./settings.js";

export type ProbedCharacterInfo = z.infer<typeof probedInfoSchema>;
const characterListSchema = listOf(probedInfoSchema);

interface RouteServices {
  db: Database;
  evaluations: Evaluations;
  submissions: { require(name: string, caller: Caller): Promise<{ id: string; developer: string }> };
}

export function evaluationRoutes({ db, evaluations, submissions }: RouteServices) {
  return [
    route("GET /v1/submissions/:id/evaluations", "user", "Show a submission's evaluations")
      .with({ compresses: true })
      .returns(listOf(evaluationInfoSchema).extend({ submission_id: z.string() }))
      .handle(async ({ path, caller }) => {
        const { id, developer } = await submissions.require(path.id, caller);
        // A reason may name the server's folders, or its judge's address.
        const isOwn = mayManage(caller, developer);
        const data = (await evaluationsOf(db, id)).map((info) => ({
          ...info,
          reason: isOwn ? info.reason : info.reason && "Its owner can read why.",
        }));
        return { submission_id: id, data };
      }),
    route("GET /v1/evaluation/settings", "admin", "Show the settings for evaluations")
      .returns(evaluationSettingsSchema)
      .handle(() => readEvaluationSettings(db)),
    route("PATCH /v1/evaluation/settings", "admin", "Change the settings for evaluations")
      .body(evaluationChangeSchema, "evaluation settings")
      .returns(evaluationSettingsSchema)
      .handle(({ body: changes, asker }) => evaluations.configure(changes, asker)),
    route("GET /v1/evaluation/characters", "admin", "List the probed characters")
      .returns(characterListSchema)
      .handle(() => probedCharacters(db)),
    route("POST /v1/evaluation/characters", "admin", "Add characters and their probes")
      .body(charactersSchema, "characters")
      .returns(characterListSchema)
      .handle(async ({ body }) => {
        await addCharacters(db, body.characters);
        await evaluations.catchUp();
        return probedCharacters(db);
      }),
    route("DELETE /v1/evaluation/characters/:name", "admin", "Remove a probed character")
      .returns(characterListSchema)
      .handle(async ({ path }) => {
        await removeCharacter(db, path.name);
        await evaluations.catchUp();
        return probedCharacters(db);
      }),
  ];
}
