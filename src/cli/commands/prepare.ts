import type { PreparationStatus } from "../../server/arena/battles/preparation.js";
import type { Misfit } from "../../server/arena/fit.js";
import { Client, api } from "../client.js";
import { clientCommand, type ClientOptions, parseCount } from "../options.js";
import {
  BATTLES_FOR_A_VOTER,
  checkFit,
  followPreparation,
  type SceneOptions,
  uploadScenes,
  withSceneOptions,
} from "../preparing.js";
import { printJson } from "../terminal.js";

interface PrepareOptions extends ClientOptions, SceneOptions {
  battles: number;
  clear?: boolean;
}

async function order(
  client: Client,
  models: string[],
  options: PrepareOptions,
): Promise<PreparationStatus & { fit: Misfit[] }> {
  const scope = { models: models.length > 0 ? models : undefined, ...(await uploadScenes(client, options)) };
  const fit = await checkFit(client, scope);
  const status = await client.json(api.v1.arena.prepared.$post, { json: { count: options.battles, ...scope } });
  return { ...(options.wait ? await followPreparation(client, status) : status), fit };
}

async function prepare(models: string[], options: PrepareOptions): Promise<void> {
  const client = new Client(options.url);
  const status = await (options.clear ? client.json(api.v1.arena.prepared.$delete) : order(client, models, options));
  if (options.json) printJson(status);
  else console.log(`Battles ready: ${status.ready}. Queued: ${status.queued}.`);
}

export const prepareCommand = withSceneOptions(
  clientCommand(
    "prepare",
    "make battles ahead, so that voters do not wait",
    "paddock prepare --battles 120 --card mira.png --chat mira.jsonl",
  )
    .argument("[model...]", "draw from these alone (default: all that are in the arena)")
    .option("--battles <count>", "each takes one vote", parseCount, BATTLES_FOR_A_VOTER)
    .option("--clear", "drop every battle that no one has seen, and make none"),
).action(prepare);
