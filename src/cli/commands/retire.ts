import { Client, api } from "../client.js";
import { clientCommand, type ClientOptions } from "../options.js";
import { printJson } from "../terminal.js";

async function retire({ url, json, dryRun = false }: ClientOptions & { dryRun?: boolean }): Promise<void> {
  const result = await new Client(url).json(api.auto_deactivate.$post, { query: { dryrun: String(dryRun) } });
  if (json) return printJson(result);
  if (result.rulings.length === 0) console.log("No model is deployed.");
  for (const { model, rule, reason } of result.rulings) {
    console.log(`${model} ${rule ? `${dryRun ? "would be" : "is"} retired due to` : "stays:"} ${reason}.`);
  }
}

export const retireCommand = clientCommand(
  "retire",
  "retire the models that votes have shown to be worse, and say why the others stay",
  "paddock retire --dry-run",
)
  .option("--dry-run", "change nothing")
  .action(retire);
