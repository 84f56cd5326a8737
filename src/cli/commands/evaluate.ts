import { setTimeout as delay } from "node:timers/promises";
import { Option } from "commander";
import { PaddockError } from "../../errors/errors.js";
import type { ApiRequest } from "../../protocol/api-call.js";
import type { EvaluationScore } from "../../server/evaluation/evaluator.js";
import type { EvaluationInfo } from "../../server/evaluation/results.js";
import type { ProbedCharacterInfo } from "../../server/evaluation/routes.js";
import { api, Client } from "../client.js";
import { clientCommand, type ClientOptions, command, subcommand } from "../options.js";
import { settingsCommand } from "../settings-command.js";
import { keysAndValues, readDataFile } from "../settings-file.js";
import { printColumns, printJson, printLine, printTable, ProgressLine } from "../terminal.js";

const POLL_MS = 500;
const { characters } = api.v1.evaluation;

interface EvaluateOptions extends ClientOptions {
  only?: EvaluationInfo["kind"][];
  show?: boolean;
  samples?: boolean;
  wait: boolean;
}

const withInterval = ({ value, interval: [low, high] }: EvaluationScore): string =>
  `${value.toFixed(2)} (${low.toFixed(2)} to ${high.toFixed(2)})`;

function print(info: EvaluationInfo, withSamples = false): void {
  const { kind, state, version, reason, scores, judge_test: test, latencies, samples } = info;
  printLine(`${kind}: ${state}${version ? `, at version ${version}` : ""}${reason ? `\n  ${reason}` : ""}`);
  const all = { ...scores, ...(test && { "its test's AUC": test }) };
  printColumns(Object.entries(all).map(([name, score]) => [`  ${name}`, withInterval(score)]));
  const rows = latencies?.map((level) => [
    `  ${level.batch_size}`,
    ...[level.throughput, level.latency_mean, level.latency_p50, level.latency_p90].map((value) => value.toFixed(2)),
  ]);
  if (rows) printTable(["  AT ONCE", "REPLIES/S", "MEAN S", "P50 S", "P90 S"], rows);
  for (const { character, prompt, reply, value, notes } of withSamples ? samples : []) {
    const about = [value?.toFixed(2) ?? "no value", ...notes].join(", ");
    printLine(`\n  > ${prompt}\n  ${character}: ${reply}\n  (${about})`);
  }
  console.log();
}

async function evaluate(name: string, { url, json, only, show, samples, wait }: EvaluateOptions): Promise<void> {
  const client = new Client(url);
  const id = (await client.info(name)).submission_id;
  if (!show) await client.json(api.models[":id"].evaluate.$post, { param: { id }, query: { kind: only } });
  const line = new ProgressLine();
  for (; ; await delay(POLL_MS)) {
    const { data: all } = await client.json(api.v1.submissions[":id"].evaluations.$get, { param: { id } });
    const data = all.filter(({ kind }) => only?.includes(kind) ?? true);
    const current = data.find(({ state }) => state === "running") ?? data.find(({ state }) => state === "queued");
    if (current && wait && !show && (await client.info(name)).status === "deployed") {
      const { done = 0, total = 1 } = current.progress ?? {};
      line.showCount(done, total, `${current.kind}: ${current.state === "queued" ? "waiting" : `step ${done + 1}`}`);
      continue;
    }
    line.clear();
    if (json) printJson(data);
    else if (data.length === 0) console.log(`${id} has not been evaluated. Run "paddock evaluate ${id}".`);
    else for (const info of data) print(info, samples);
    const failed = data.find(({ state }) => state === "failed");
    if (failed && !show) {
      throw new PaddockError("check_failed", `The ${failed.kind} evaluation failed. ${failed.reason}`);
    }
    return;
  }
}

export const evaluateCommand = clientCommand(
  "evaluate",
  "score a model for character, safety and latency, and by the judge if there is one",
  "paddock evaluate openai-community-gpt2_v1",
  "paddock evaluate openai-community-gpt2_v1 --show --samples",
)
  .argument("<submission>", "an id, or a repository's name")
  .addOption(
    new Option("--only <kind...>", "some of the evaluations").choices(["character", "safety", "latency", "judge"]),
  )
  .option("--show", "print the last results, and run nothing")
  .option("--samples", "print the replies too")
  .option("--no-wait", "return at once")
  .action(evaluate);

export const evaluationCommand = settingsCommand(
  "evaluation",
  "show or change the judge and the safety filter",
  "filter_candidates=true",
  "min_safety_score=0.9",
);

function printCharacters({ data }: { data: ProbedCharacterInfo[] }, { json }: ClientOptions): void {
  if (json) return printJson(data);
  printTable(
    ["NAME", "PROBES", "FROM"],
    data.map(({ name, probes, built_in }) => [name, probes.length, built_in ? "built in" : "added"]),
  );
}

/** One character, a list of them, or a list under `characters`. */
function charactersIn(value: unknown): object {
  if (Array.isArray(value)) return { characters: value };
  const record = keysAndValues(value);
  return "characters" in record ? record : { characters: [record] };
}

export const probesCommand = command(
  "probes",
  "add your own characters and questions to stay_in_character",
  "paddock probes add mira.yaml",
);
subcommand(probesCommand, "list", "list the characters").action(async (options: ClientOptions) =>
  printCharacters(await new Client(options.url).json(characters.$get), options),
);
subcommand(probesCommand, "add", "add characters, or replace those of the same names", "mira.yaml")
  .argument("<file>", "JSON or YAML: name, persona, and probes of a question and its answers")
  .action(async (path: string, options: ClientOptions) => {
    // The server checks what the file holds.
    const json = (await readDataFile(path, "characters", charactersIn)) as ApiRequest<typeof characters.$post>["json"];
    printCharacters(await new Client(options.url).json(characters.$post, { json }), options);
  });
subcommand(probesCommand, "remove", "remove a character that was added", "Mira")
  .argument("<name>")
  .action(async (name: string, options: ClientOptions) =>
    printCharacters(await new Client(options.url).json(characters[":name"].$delete, { param: { name } }), options),
  );
