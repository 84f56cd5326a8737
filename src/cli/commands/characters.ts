import type { CharacterInfo } from "../../server/arena/characters/characters.js";
import type { ChatInfo } from "../../server/arena/characters/chats.js";
import { api, Client } from "../client.js";
import { type ClientOptions, command, subcommand } from "../options.js";
import { printJson, printResult, printTable } from "../terminal.js";
import { uploadCards, uploadChats } from "../uploads.js";

function printCharacters(characters: CharacterInfo[], { json }: ClientOptions): void {
  if (json) return printJson(characters);
  printTable(
    ["ID", "NAME", "GREETINGS", "LORE", "OWNER"],
    characters.map((card) => [card.id, card.name, card.greetings, card.lore_entries, card.owner ?? "built in"]),
  );
}

function printChats(chats: ChatInfo[], { json }: ClientOptions): void {
  if (json) return printJson(chats);
  printTable(
    ["ID", "NAME", "MESSAGES", "CHARACTER", "OWNER"],
    chats.map(({ id, name, messages, character, owner }) => [id, name, messages, character ?? "none", owner ?? ""]),
  );
}

export const charactersCommand = command(
  "characters",
  "add, list and remove character cards",
  "paddock characters list",
);
subcommand(charactersCommand, "list", "list the characters").action(async (options: ClientOptions) =>
  printCharacters((await new Client(options.url).json(api.v1.characters.$get)).data, options),
);
subcommand(charactersCommand, "add", "add V1, V2 or V3 cards", "mira.png")
  .argument("<file...>", "PNG or JSON")
  .action(async (paths: string[], options: ClientOptions) =>
    printCharacters(await uploadCards(new Client(options.url), paths), options),
  );

export const chatsCommand = command(
  "chats",
  "add, list and remove saved chats to prepare battles from",
  "paddock chats list",
);
subcommand(chatsCommand, "list", "list the chats").action(async (options: ClientOptions) =>
  printChats((await new Client(options.url).json(api.v1.chats.$get)).data, options),
);
subcommand(chatsCommand, "add", "add SillyTavern chats; voters will read them", "mira.jsonl")
  .argument("<file...>", "JSONL")
  .option("--character <id>", "whose persona to use (default: your card of the same name)")
  .action(async (paths: string[], options: ClientOptions & { character?: string }) =>
    printChats(await uploadChats(new Client(options.url), paths, options.character), options),
  );

for (const [kind, parent] of [
  ["characters", charactersCommand],
  ["chats", chatsCommand],
] as const) {
  subcommand(parent, "remove", "remove one", "mira-3f9c1a0b77")
    .argument("<id>")
    .action(async (id: string, options: ClientOptions) => {
      const removed = await new Client(options.url).json(api.v1[kind][":id"].$delete, { param: { id } });
      printResult(options, removed, `${id} is removed.`);
    });
}
