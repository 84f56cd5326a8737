import { basename, parse } from "node:path";
import { PaddockError, toFailure } from "../../errors/errors.js";
import { parseSubmission } from "../../server/sources/submissions/settings.js";
import { Client, api } from "../client.js";
import { followAll } from "../follow.js";
import { clientCommand, type ClientOptions, expiresOption, parseCount, sourceName } from "../options.js";
import {
  BATTLES_FOR_A_VOTER,
  followPreparation,
  type SceneOptions,
  uploadScenes,
  withSceneOptions,
} from "../preparing.js";
import { withPreset } from "../presets.js";
import { PRESET_HELP, readPreset, readSettingsFile, type SettingsFile } from "../settings-file.js";
import { printJson } from "../terminal.js";
import { createInvites, printInvites } from "./invites.js";

/** An evening's votes cannot tell more apart. */
const MAX_GRID = 64;
const MAX_DEFAULT_BATTLES = 400;

interface CompareOptions extends ClientOptions, SceneOptions {
  settings?: string[];
  preset?: string;
  invite?: number;
  expires?: number;
  battles?: number;
}

type Submission = Record<string, unknown>;

/** Every model with every file. Each is checked here, so that a bad one cannot leave half a grid behind. */
async function gridOf(
  client: Client,
  models: string[],
  { settings: files = [], preset: shared }: CompareOptions,
): Promise<Submission[]> {
  const grid: Submission[] = [];
  const common = await readPreset(shared);
  const read = await Promise.all(files.map(async (file) => ({ file, ...(await readSettingsFile(file)) })));
  const variants: (SettingsFile & { file?: string })[] = read.length > 0 ? read : [{ settings: {}, preset: {} }];
  for (const model of models.length > 0 ? models : [undefined]) {
    for (const { file, settings, preset } of variants) {
      const label = typeof settings.model_name === "string" ? settings.model_name : file && parse(file).name;
      const submission =
        model === undefined
          ? settings
          : {
              ...settings,
              model_repo: sourceName(model),
              model_name: basename(sourceName(model)) + (label ? ` (${label})` : ""),
            };
      try {
        const whole = await withPreset(client, submission, { ...preset, ...common });
        parseSubmission(whole);
        grid.push(whole);
      } catch (error) {
        throw new PaddockError(
          "invalid_request",
          `${[model, file].filter(Boolean).join(" with ")}: ${toFailure(error).message}`,
        );
      }
    }
  }
  return grid;
}

async function requireAllowed(
  client: Client,
  statuses: Record<string, string>,
  added: number,
  { invite }: CompareOptions,
): Promise<void> {
  const { role, quota } = await client.json(api.v1.account.$get);
  if (invite && role !== "admin") {
    throw new PaddockError("forbidden", "Only an admin can invite voters. Leave out --invite.");
  }
  const active = Object.values(statuses).filter((status) => status === "pending" || status === "deployed").length;
  if (quota == null || active + added <= quota) return;
  throw new PaddockError(
    "quota_exceeded",
    `This adds ${added} submissions to your ${active} active ones, and your quota is ${quota}. Compare fewer, or deactivate some.`,
  );
}

async function compare(names: string[], options: CompareOptions): Promise<void> {
  const client = new Client(options.url);
  const { settings: files = [], invite = 0 } = options;
  const isId = (name: string): boolean =>
    /^([a-z0-9-]+_v\d+|blend_[a-z]+_[\d-]+)$/.test(name) && sourceName(name) === name;
  const ids = [...new Set(names.filter(isId))];
  const models = [...new Set(names.filter((name) => !isId(name)))];
  const grid = models.length + files.length > 0 ? await gridOf(client, models, options) : [];
  if (ids.length + grid.length < 2 || ids.length + grid.length > MAX_GRID) {
    throw new PaddockError(
      "invalid_request",
      `A comparison takes 2 to ${MAX_GRID} submissions, and this makes ${ids.length + grid.length}. Give two models, or one and two --settings files.`,
    );
  }
  await requireAllowed(client, await client.json(api.models["."].$get), grid.length, options);
  const scenes = await uploadScenes(client, options);
  await followAll(client, ids);
  for (const submission of grid) ids.push((await client.submit("submit", submission)).submission_id);
  await followAll(client, ids);

  const count = options.battles ?? Math.min(MAX_DEFAULT_BATTLES, BATTLES_FOR_A_VOTER * Math.max(1, invite));
  const queued = await client.json(api.v1.arena.prepared.$post, { json: { count, models: ids, ...scenes } });
  const invites = invite > 0 ? await createInvites(client, invite, options.expires, ids) : [];
  if (!options.json) printInvites(invites);
  if (options.wait) {
    console.error("Voting can begin now. The server goes on preparing battles if you stop this command.");
  }
  const battles = options.wait ? await followPreparation(client, queued) : queued;
  if (options.json) printJson({ submissions: ids, invites, battles });
  else console.log(`\nVote with "paddock vote", then read the result:\n  paddock leaderboard ${ids.join(" ")}`);
}

export const compareCommand = withSceneOptions(
  clientCommand(
    "compare",
    "submit every model with every settings file, prepare battles and print links for voters",
    "paddock compare HuggingFaceTB/SmolLM2-135M-Instruct openai-community/gpt2 --settings cool.yaml warm.yaml --invite 3",
  )
    .argument("[model...]", "repositories, folders, or the ids of submissions to use as they are")
    .option("--settings <file...>", "submissions as JSON or YAML, which need not name a model")
    .option("--preset <file>", `for all of them: ${PRESET_HELP}`)
    .option("--invite <count>", "how many voters to print links for", parseCount)
    .addOption(expiresOption())
    .option("--battles <count>", `how many to prepare (default: ${BATTLES_FOR_A_VOTER} for each voter)`, parseCount),
).action(compare);
