import { Client, api } from "../client.js";
import { clientCommand, type ClientOptions } from "../options.js";
import { printJson } from "../terminal.js";

async function retire({ url, json, dryRun = false }: ClientOptions & { dryRun?: boolean }): Promise<void> {
  const client = new Client(url);
  const result = await client.json(api.auto_deactivate.$post, { query: { dryrun: String(dryRun) } });
  // The whole board may be minutes old, and one of chosen rows never is.
  const query = { model: result.retired };
  const { models } = await client.json(api.v1.arena.leaderboard.$get, { query });
  const kept = models.flatMap(({ model, retirement }) =>
    retirement?.kept_because && retirement.rule !== "withdrawn" ? { model, because: retirement.kept_because } : [],
  );
  if (json) return printJson({ ...result, kept });
  if (result.rulings.length === 0) console.log("No model is deployed.");
  for (const { model, rule, reason } of result.rulings) {
    console.log(`${model} ${rule ? `${dryRun ? "would be" : "is"} retired due to` : "stays:"} ${reason}.`);
  }
  for (const { model, because } of kept)
    console.log(`${model} is out of battles but stays deployed, since ${because}.`);
}

export const retireCommand = clientCommand(
  "retire",
  "retire the models that votes have shown to be worse, and say why the others stay",
  "paddock retire --dry-run",
)
  .option("--dry-run", "change nothing")
  .action(retire);

export const withdrawCommand = clientCommand(
  "withdraw",
  "take a model of the folder out of battles",
  "paddock withdraw chat",
)
  .argument("<model>", "its name, or the id of one of its states")
  .action(async (name: string, { url, json }: ClientOptions) => {
    const result = await new Client(url).json(api.v1.arena.contestants[":name{.+}"].$delete, { param: { name } });
    if (json) printJson(result);
    else if (result.withdrawn.length === 0) console.log(`${name} is not in battles.`);
    else
      for (const id of result.withdrawn) console.log(`${id} is out of battles. Its votes stay, and it still answers.`);
  });
