// Chaiverse's routes, and paddock's own.
import { z } from "zod";
import { newKeySchema } from "../../accounts/keys.js";
import { competitionSchema } from "../../arena/competitions.js";
import { settingsChangeSchema } from "../../arena/settings.js";
import { evaluationChangeSchema } from "../../evaluation/settings.js";
import { blendSchema, rewardBlendSchema } from "../../sources/submissions/blend-settings.js";
import { submissionSchema } from "../../sources/submissions/settings.js";
import { trainingOrderSchema } from "../../training/trainings.js";
import { chatSchema, scoreSchema } from "../chaiverse/chat.js";
import { querySchema } from "../chaiverse/competitions.js";
import { datesSchema, dryRunSchema } from "../chaiverse/leaderboards.js";
import { kindsSchema } from "../chaiverse/submissions.js";
import { invitesSchema } from "../paddock/accounts.js";
import { orderSchema, pairsQuerySchema } from "../paddock/arena.js";
import { continuationSchema, openingSchema, voteSchema } from "../paddock/battles.js";
import { previewSchema } from "../paddock/drafts.js";
import { changeSchema, promotionSchema } from "../paddock/endpoints.js";
import { charactersSchema } from "../paddock/evaluations.js";
import { logQuerySchema } from "../paddock/monitor.js";
import type { Operations } from "./operation.js";

const FILE = "application/octet-stream";
const action = (name: string): string => `GET /models/{id}/${name}, POST /models/{id}/${name}`;

export const OWN: Record<string, Operations> = {
  Server: {
    "GET /": { summary: "The console", gives: "text/html" },
    "GET /assets/{file}": { summary: "One of the console's files", gives: "*/*" },
    "GET /healthz, GET /health": "200 while the server runs",
    "GET /readyz": "503 while the models that it was started with are not ready",
    "GET /openapi.json": "This document",
    "GET /v1/system": "Show the device, memory, disk, workers and queues",
    "GET /v1/folder": "List the models folder, with what is wrong in it",
  },
  Submissions: {
    "POST /models/submit": { summary: "Submit a model", body: submissionSchema },
    "POST /models/submit_blend": { summary: "Submit a blend", body: blendSchema },
    "POST /models/submit_reward_blend": { summary: "Submit a blend under one reward model", body: rewardBlendSchema },
    "POST /models/submit_routed_blend, POST /models/submit_function": "Answers 422: this kind is not served",
    "GET /models/": "List the caller's submissions and their statuses",
    "GET /models/search": "Find submissions, where each key of the query is a field",
    "GET /models/{id}": "Show a submission",
    [action("deactivate")]: "Stop serving a submission",
    [action("redeploy")]: "Serve a submission again",
    [action("teardown")]: "Delete a submission's files",
    [action("evaluate")]: { summary: "Run a submission's evaluations again", query: kindsSchema },
    "POST /models/{id}/chat": { summary: "Reply as a character", body: chatSchema },
    "GET /v1/submissions/{id}/log": { summary: "Read a submission's log", query: logQuerySchema },
    "GET /v1/defaults": "The default settings, formatters and quantizations",
    "POST /v1/inspect": { summary: "Say whether a submission would work", body: submissionSchema },
    "POST /v1/preview": { summary: "Show the prompt that a submission would get", body: previewSchema },
  },
  Arena: {
    "POST /v1/battles": { summary: "Start a battle", body: openingSchema },
    "POST /v1/battles/next": "Take the next battle",
    "GET /v1/battles/{id}": "Show a battle",
    "POST /v1/battles/{id}/vote": { summary: "Vote", body: voteSchema },
    "POST /v1/battles/{id}/continue": {
      summary: "Go on with the conversation, as a new battle",
      body: continuationSchema,
    },
    "GET /v1/arena/leaderboard": "The ratings",
    "GET /v1/arena/head-to-head": "The wins of each pair",
    "GET /v1/arena/prepared": "Count the prepared battles",
    "POST /v1/arena/prepared": { summary: "Prepare battles", body: orderSchema },
    "DELETE /v1/arena/prepared": "Drop the prepared battles",
    "GET /v1/arena/settings": "Show the arena's settings",
    "PATCH /v1/arena/settings": { summary: "Change the arena's settings", body: settingsChangeSchema },
    "GET /v1/arena/votes.csv": { summary: "Export the votes", gives: "text/csv" },
    "GET /v1/arena/pairs.jsonl": {
      summary: "Export the preference pairs",
      query: pairsQuerySchema,
      gives: "application/jsonl",
    },
    "GET /v1/characters": "List the characters",
    "POST /v1/characters": { summary: "Upload a character card", takes: FILE },
    "GET /v1/characters/{id}": "Show a character's card",
    "GET /v1/characters/{id}/opening": "Show how a chat with a character begins",
    "DELETE /v1/characters/{id}": "Remove a character",
    "GET /v1/chats": "List the saved chats",
    "POST /v1/chats": {
      summary: "Upload a saved chat",
      takes: FILE,
      query: z.object({ character: z.string().optional() }),
    },
    "DELETE /v1/chats/{id}": "Remove a saved chat",
    "GET /leaderboard": { summary: "Chaiverse's leaderboard", query: datesSchema },
    "GET /latest_leaderboard": "The current snapshot of it",
    "GET /leaderboards": "A list of that snapshot",
    "POST /auto_deactivate": { summary: "Retire the losers", query: dryRunSchema },
    "GET /competitions": { summary: "List the competitions", query: querySchema },
    "POST /competitions": { summary: "Add a competition", body: competitionSchema },
    "GET /competitions/{id}": "Show a competition",
    "PUT /competitions/{id}": { summary: "Replace a competition", body: competitionSchema },
    "POST /competitions/{id}/enrolled_submission_ids/{submission}": "Enrol a submission",
    "DELETE /competitions/{id}/enrolled_submission_ids/{submission}": "Withdraw a submission",
  },
  Endpoints: {
    "GET /v1/endpoints": "List the endpoints",
    "GET /v1/endpoints/{name}": "Show an endpoint, with each arm's results",
    "PATCH /v1/endpoints/{name}": { summary: "Change an endpoint's weights or retention", body: changeSchema },
    "DELETE /v1/endpoints/{name}": "Remove an endpoint",
    "POST /v1/endpoints/{name}/promote": { summary: "Send traffic to a model", body: promotionSchema },
    "POST /v1/endpoints/{name}/rollback": "Go back to the models before",
    "POST /endpoints/{name}/chat": { summary: "Reply as a character", body: chatSchema },
    "POST /endpoints/{name}/score": { summary: "Score replies by the reward model", body: scoreSchema },
    "GET /feedback/{id}": "Show a submission's thumbs",
  },
  "Evaluations and training": {
    "GET /v1/submissions/{id}/evaluations": "Show a submission's evaluations",
    "GET /v1/evaluation/settings": "Show the settings for evaluations",
    "PATCH /v1/evaluation/settings": { summary: "Change the settings for evaluations", body: evaluationChangeSchema },
    "GET /v1/evaluation/characters": "List the probed characters",
    "POST /v1/evaluation/characters": { summary: "Add characters and their probes", body: charactersSchema },
    "DELETE /v1/evaluation/characters/{name}": "Remove a probed character",
    "GET /v1/trainings": "List the trainings",
    "POST /v1/trainings": { summary: "Train a reward model on the votes", body: trainingOrderSchema },
    "GET /v1/trainings/{id}": "Show a training",
    "DELETE /v1/trainings/{id}": "Cancel a training, or delete its folder",
    "GET /v1/trainings/{id}/files": "List a trained folder",
    "GET /v1/trainings/{id}/files/{name}": { summary: "Download one of its files", gives: FILE },
  },
  Access: {
    "GET /v1/account": "Show the caller's name and role",
    "GET /v1/keys": "List the keys",
    "POST /v1/keys": { summary: "Make a key", body: newKeySchema },
    "DELETE /v1/keys/{id}": "Revoke a key",
    "GET /v1/invites": "List the invites",
    "POST /v1/invites": { summary: "Make invites", body: invitesSchema },
    "DELETE /v1/invites/{id}": "Revoke an invite",
    "GET /invite/{token}": { summary: "Open an invite's link", gives: "*/*" },
  },
};
