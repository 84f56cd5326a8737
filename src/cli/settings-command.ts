import type { Command } from "commander";
import { Client } from "./client.js";
import { clientCommand, type ClientOptions, sourceName, splitAssignment } from "./options.js";
import { printColumns, printJson } from "./terminal.js";

/** The server checks the type. */
function valueOf(text: string): unknown {
  const words: Record<string, unknown> = { true: true, false: false, null: null, none: null };
  if (Object.hasOwn(words, text.toLowerCase())) return words[text.toLowerCase()];
  return text.trim() !== "" && Number.isFinite(Number(text)) ? Number(text) : text;
}

async function change(
  route: string,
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
  const client = new Client(url);
  const settings = await (changes.length > 0
    ? client.json<object>(route, Object.fromEntries(changes), "PATCH")
    : client.json<object>(route));
  if (json) printJson(settings);
  else printColumns(Object.entries(settings).map(([key, value]) => [key, String(value ?? "none")]));
}

/** Shows the settings at `/v1/NAME/settings`, or changes some. */
export function settingsCommand(name: string, description: string, ...examples: [string, ...string[]]): Command {
  return clientCommand(name, description, `paddock ${name} ${examples.join(" ")}`)
    .argument("[setting=value...]")
    .action((assignments: string[], options: ClientOptions) =>
      change(`/v1/${name}/settings`, examples[0], assignments, options),
    );
}
