import { invalid, listSome } from "../../errors/errors.js";
import type { SceneSetInfo } from "../../server/arena/scene-sets/scene-sets.js";
import { api, Client } from "../client.js";
import { type ClientOptions, command, subcommand } from "../options.js";
import { printJson, printResult, printTable } from "../terminal.js";
import { PROMPTS_HELP, REPLAY_HELP, uploadSceneSets } from "../uploads.js";

const SAMPLE_ID = "questions-3f9c1a0b77";

function printSets(sets: SceneSetInfo[], { json }: ClientOptions): void {
  if (json) return printJson(sets);
  if (sets.length === 0) return console.log(`There are no sets of scenes. Add one with "paddock scenes add FILE".`);
  printTable(
    ["ID", "FROM", "SCENES", "TAGS", "OWNER", "SHARED"],
    sets.map(({ id, name, endpoint, scenes, tags, owner, shared }) => [
      ...[id, endpoint ? `the endpoint ${endpoint}` : name, scenes, listSome(tags)],
      ...[owner ?? "", shared ? "yes" : "no"],
    ]),
  );
}

async function add(
  prompts: string[],
  options: ClientOptions & { fromEndpoint?: string; share?: boolean },
): Promise<void> {
  if (prompts.length === 0 && !options.fromEndpoint) throw invalid("Name a file of prompts, or give --from-endpoint.");
  printSets(await uploadSceneSets(new Client(options.url), { ...options, prompts }), options);
}

export const scenesCommand = command("scenes", "add, share and remove sets of your own prompts", "paddock scenes list");
subcommand(scenesCommand, "list", "list the sets").action(async (options: ClientOptions) =>
  printSets((await new Client(options.url).json(api.v1.scenes.$get)).data, options),
);
subcommand(scenesCommand, "add", "add a set from each file", "questions.csv")
  .argument("[file...]", PROMPTS_HELP)
  .option("--from-endpoint <name>", REPLAY_HELP)
  .option("--share", "deal their prepared battles to every voter")
  .action(add);
for (const [verb, shared, summary] of [
  ["share", true, "deal a set's prepared battles to every voter, and let other developers use it"],
  ["unshare", false, "make one private, and drop its battles that no one has seen"],
] as const) {
  subcommand(scenesCommand, verb, summary, SAMPLE_ID)
    .argument("<id>")
    .action(async (id: string, options: ClientOptions) => {
      const changed = await new Client(options.url).json(api.v1.scenes[":id"].$patch, {
        param: { id },
        json: { shared },
      });
      printResult(options, changed, `${id} is ${shared ? "shared with every voter" : "private"}.`);
    });
}
subcommand(scenesCommand, "remove", "remove one, and erase its battles", SAMPLE_ID)
  .argument("<id>")
  .action(async (id: string, options: ClientOptions) => {
    const removed = await new Client(options.url).json(api.v1.scenes[":id"].$delete, { param: { id } });
    printResult(options, removed, `${id} is removed.`);
  });
