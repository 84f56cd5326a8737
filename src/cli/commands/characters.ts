import type { Command } from "commander";
import type { CharacterInfo } from "../../server/arena/characters/characters.js";
import type { ChatInfo } from "../../server/arena/characters/chats.js";
import { Client, api } from "../client.js";
import { clientCommand, type ClientOptions, command } from "../options.js";
import { printJson, printTable } from "../terminal.js";
import { uploadCards, uploadChats } from "../uploads.js";

function printCharacters(characters: CharacterInfo[], { json }: ClientOptions): void {
  if (json) return printJson(characters);
  printTable(
    ["ID", "NAME", "GREETINGS", "LORE", "OWNER"],
    characters.map(({ id, name, greetings, lore_entries, owner }) => [
      id,
      name,
      greetings,
      lore_entries,
      owner ?? "built in",
    ]),
  );
}

function printChats(chats: ChatInfo[], { json }: ClientOptions): void {
  if (json) return printJson(chats);
  printTable(
    ["ID", "NAME", "MESSAGES", "CHARACTER", "OWNER"],
    chats.map(({ id, name, messages, character, owner }) => [id, name, messages, character ?? "none", owner ?? ""]),
  );
}

function collection(
  kind: "characters" | "chats",
  description: string,
  print: (client: Client, options: ClientOptions) => Promise<void>,
): Command {
  const list = clientCommand("list", `list the ${kind}`, `paddock ${kind} list`).action((options: ClientOptions) =>
    print(new Client(options.url), options),
  );
  const remove = clientCommand("remove", "remove one", `paddock ${kind} remove mira-3f9c1a0b77`)
    .argument("<id>")
    .action(async (id: string, { url, json }: ClientOptions) => {
      const removed = await new Client(url).json(api.v1[kind][":id"].$delete, { param: { id } });
      if (json) printJson(removed);
      else console.log(`${id} is removed.`);
    });
  return command(kind, description, `paddock ${kind} list`).addCommand(list, { isDefault: true }).addCommand(remove);
}

export const charactersCommand = collection(
  "characters",
  "add, list and remove character cards",
  async (client, options) => printCharacters((await client.json(api.v1.characters.$get)).data, options),
).addCommand(
  clientCommand("add", "add V1, V2 or V3 cards", "paddock characters add mira.png")
    .argument("<file...>", "PNG or JSON")
    .action(async (paths: string[], options: ClientOptions) =>
      printCharacters(await uploadCards(new Client(options.url), paths), options),
    ),
);

export const chatsCommand = collection(
  "chats",
  "add, list and remove saved chats to prepare battles from",
  async (client, options) => printChats((await client.json(api.v1.chats.$get)).data, options),
).addCommand(
  clientCommand("add", "add SillyTavern chats; voters will read them", "paddock chats add mira.jsonl")
    .argument("<file...>", "JSONL")
    .option("--character <id>", "whose persona to use (default: your card of the same name)")
    .action(async (paths: string[], options: ClientOptions & { character?: string }) =>
      printChats(await uploadChats(new Client(options.url), paths, options.character), options),
    ),
);
