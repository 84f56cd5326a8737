import { basename, parse } from "node:path";
import { forbidden, invalid, PaddockError, toFailure } from "../../errors/errors.js";
import { shell } from "../../host/shell.js";
import { parseSubmission } from "../../server/sources/submissions/settings.js";
import { api, Client } from "../client.js";
import { followAll } from "../follow.js";
import { isSource, requireOnServer, sourceName, withModel } from "../model-name.js";
import { clientCommand, type ClientOptions, expiresOption, parseCount } from "../options.js";
import { BATTLES_FOR_A_VOTER, checkFit, followPreparation } from "../preparing.js";
import { withPreset } from "../presets.js";
import { PRESET_HELP, readPreset, readSettingsFile, type SettingsFile } from "../settings-file.js";
import { printJson } from "../terminal.js";
import { type SceneOptions, uploadScenes, withSceneOptions } from "../uploads.js";
import { printInvites } from "./invites.js";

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
async function gridOf(client: Client, models: string[], options: CompareOptions): Promise<Submission[]> {
  const { settings: files = [], preset: shared } = options;
  const grid: Submission[] = [];
  const common = await readPreset(shared);
  const read = await Promise.all(files.map(async (file) => ({ file, ...(await readSettingsFile(file)) })));
  const variants: (SettingsFile & { file?: string })[] = read.length > 0 ? read : [{ settings: {}, preset: {} }];
  for (const model of models.length > 0 ? models : [undefined]) {
    for (const { file, settings, preset } of variants) {
      const label = typeof settings.model_name === "string" ? settings.model_name : file && parse(file).name;
      const model_name = model && basename(sourceName(model)) + (label ? ` (${label})` : "");
      const submission = model === undefined ? settings : { ...withModel(settings, model), model_name };
      try {
        const whole = await withPreset(client, submission, { ...preset, ...common });
        parseSubmission(whole);
        grid.push({ ...whole, for_comparison: true });
      } catch (error) {
        throw invalid(`${[model, file].filter(Boolean).join(" with ")}: ${toFailure(error).message}`);
      }
    }
  }
  return grid;
}

async function requireAllowed(client: Client, added: number, invite: number): Promise<void> {
  const { role, quota } = await client.json(api.v1.account.$get);
  if (invite && role !== "admin") {
    throw forbidden("Only an admin can invite voters. Leave out --invite.");
  }
  const statuses = await client.json(api.models["."].$get);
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
  const ids: string[] = [];
  const asTheyAre: string[] = [];
  const models: string[] = [];
  for (const name of new Set(names)) {
    const info = isSource(name) ? undefined : await client.info(name).catch(() => undefined);
    if (info?.submission_id === name) ids.push(name);
    else if (isSource(name)) models.push(name);
    else {
      await requireOnServer(client, name);
      (files.length > 0 || options.preset ? models : asTheyAre).push(name);
    }
  }
  const grid = models.length + files.length > 0 ? await gridOf(client, models, options) : [];
  const total = ids.length + asTheyAre.length + grid.length;
  if (total < 2 || total > MAX_GRID) {
    throw invalid(
      `A comparison takes 2 to ${MAX_GRID} submissions, and this makes ${total}. Give two models, or one and two --settings files.`,
    );
  }
  await requireAllowed(client, grid.length, invite);
  const scenes = await uploadScenes(client, options);
  await followAll(client, ids);
  const named = ids.length;
  for (const submission of grid) ids.push((await client.submit("submit", submission)).submission_id);
  await followAll(client, ids, ids.slice(named));

  const count = options.battles ?? Math.min(MAX_DEFAULT_BATTLES, BATTLES_FOR_A_VOTER * Math.max(1, invite));
  const scope = { models: [...asTheyAre, ...ids], ...scenes };
  const fit = await checkFit(client, scope);
  const { models: rivals = [], ...queued } = await client.json(api.v1.arena.prepared.$post, {
    json: { count, ...scope },
  });
  const wanted = { count: invite, expires_in_hours: options.expires, models: rivals };
  const invites = invite > 0 ? (await client.json(api.v1.invites.$post, { json: wanted })).data : [];
  if (!options.json) printInvites(invites);
  if (options.wait) {
    console.error("Voting can begin now. The server goes on preparing battles if you stop this command.");
  }
  const battles = options.wait ? await followPreparation(client, queued) : queued;
  if (options.json) printJson({ submissions: rivals, invites, battles, fit });
  else {
    console.log(
      `\nVote with "paddock vote", then read the result:\n  paddock leaderboard ${rivals.map(shell.quote).join(" ")}`,
    );
  }
}

export const compareCommand = withSceneOptions(
  clientCommand(
    "compare",
    "submit every model with every settings file, prepare battles and print links for voters",
    "paddock compare HuggingFaceTB/SmolLM2-135M-Instruct openai-community/gpt2 --settings cool.yaml warm.yaml --invite 3",
  )
    .argument(
      "[model...]",
      "repositories, paths, models of the folder, or submissions' ids, which are used as they are",
    )
    .option("--settings <file...>", "submissions as JSON or YAML, which need not name a model")
    .option("--preset <file>", `for all of them: ${PRESET_HELP}`)
    .option("--invite <count>", "how many voters to print links for", parseCount)
    .addOption(expiresOption())
    .option("--battles <count>", `how many to prepare (default: ${BATTLES_FOR_A_VOTER} for each voter)`, parseCount),
).action(compare);
