import type { Command } from "commander";
import { Client, api } from "./client.js";
import { clientCommand, type ClientOptions, sourceName, splitAssignment } from "./options.js";
import { printColumns, printJson } from "./terminal.js";

/** The server checks the type. */
function valueOf(text: string): unknown {
  const words: Record<string, unknown> = { true: true, false: false, null: null, none: null };
  if (Object.hasOwn(words, text.toLowerCase())) return words[text.toLowerCase()];
  return text.trim() !== "" && Number.isFinite(Number(text)) ? Number(text) : text;
}

async function change(
  name: "arena" | "evaluation",
  example: string,
  assignments: string[],
  { url, json }: ClientOptions,
): Promise<void> {
  const changes = assignments
    .map((text) => splitAssignment(text, example))
    .map(([key, value]) => [key.replaceAll("-", "_"), valueOf(value)] as const)
    .map(
      ([key, value]) => [key, key.endsWith("_model") && typeof value === "string" ? sourceName(value) : value] as const,
    );
  const [client, { $get, $patch }] = [new Client(url), api.v1[name].settings];
  const settings = await (changes.length > 0
    ? client.json($patch, { json: Object.fromEntries(changes) })
    : client.json($get));
  if (json) printJson(settings);
  else printColumns(Object.entries(settings).map(([key, value]) => [key, String(value ?? "none")]));
}

/** Shows the settings at `/v1/NAME/settings`, or changes some. */
export function settingsCommand(
  name: "arena" | "evaluation",
  description: string,
  ...examples: [string, ...string[]]
): Command {
  return clientCommand(name, description, `paddock ${name} ${examples.join(" ")}`)
    .argument("[setting=value...]")
    .action((assignments: string[], options: ClientOptions) => change(name, examples[0], assignments, options));
}
