import { Client } from "../client.js";
import { clientCommand, type ClientOptions, splitAssignment } from "../options.js";
import { printColumns, printJson } from "../terminal.js";

/** The server checks the type. */
function valueOf(text: string): unknown {
  const words: Record<string, unknown> = { true: true, false: false, null: null, none: null };
  if (Object.hasOwn(words, text.toLowerCase())) return words[text.toLowerCase()];
  return text.trim() !== "" && Number.isFinite(Number(text)) ? Number(text) : text;
}

async function arena(assignments: string[], { url, json }: ClientOptions): Promise<void> {
  const changes = assignments
    .map((text) => splitAssignment(text, "min_voters=5"))
    .map(([key, value]) => [key.replaceAll("-", "_"), valueOf(value)] as const);
  const client = new Client(url);
  const settings = await (changes.length > 0
    ? client.json<object>("/v1/arena/settings", Object.fromEntries(changes), "PATCH")
    : client.json<object>("/v1/arena/settings"));
  if (json) printJson(settings);
  else printColumns(Object.entries(settings).map(([key, value]) => [key, String(value ?? "none")]));
}

export const arenaCommand = clientCommand(
  "arena",
  "show or change the arena's settings",
  "paddock arena min_voters=5 auto_retire=false",
)
  .argument("[setting=value...]")
  .action(arena);
