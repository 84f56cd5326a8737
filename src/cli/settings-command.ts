import type { Command } from "commander";
import { api, Client } from "./client.js";
import { sourceName } from "./model-name.js";
import { clientCommand, type ClientOptions, splitAssignment } from "./options.js";
import { printColumns, printJson } from "./terminal.js";

/** The server checks the type. */
function valueOf(text: string): unknown {
  const words: Record<string, unknown> = { true: true, false: false, null: null, none: null };
  if (Object.hasOwn(words, text.toLowerCase())) return words[text.toLowerCase()];
  return text.trim() !== "" && Number.isFinite(Number(text)) ? Number(text) : text;
}

function settingIn(assignment: string, example: string): [string, unknown] {
  const [name, text] = splitAssignment(assignment, example);
  const [key, value] = [name.replaceAll("-", "_"), valueOf(text)];
  return [key, key.endsWith("_model") && typeof value === "string" ? sourceName(value) : value];
}

/** Shows the settings at `/v1/NAME/settings`, or changes some. */
export function settingsCommand(
  name: "arena" | "evaluation",
  description: string,
  example: string,
  more: string,
): Command {
  return clientCommand(name, description, `paddock ${name} ${example} ${more}`)
    .argument("[setting=value...]")
    .action(async (assignments: string[], { url, json }: ClientOptions) => {
      const changes = Object.fromEntries(assignments.map((text) => settingIn(text, example)));
      const [client, { $get, $patch }] = [new Client(url), api.v1[name].settings];
      const settings = await (assignments.length > 0 ? client.json($patch, { json: changes }) : client.json($get));
      if (json) printJson(settings);
      else printColumns(Object.entries(settings).map(([key, value]) => [key, String(value ?? "none")]));
    });
}
