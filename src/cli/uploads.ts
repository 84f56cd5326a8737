import { createReadStream } from "node:fs";
import { buffer } from "node:stream/consumers";
import type { Command } from "commander";
import { PaddockError, toFailure, tooLarge } from "../errors/errors.js";
import { LIMITS, upTo } from "../input/limits.js";
import type { BattleOrder } from "../server/arena/battles/preparation.js";
import type { CharacterInfo } from "../server/arena/characters/characters.js";
import type { ChatInfo } from "../server/arena/characters/chats.js";
import { api, type Client } from "./client.js";

async function upload<T>(paths: readonly string[], maxBytes: number, send: (body: Buffer) => Promise<T>): Promise<T[]> {
  const uploaded: T[] = [];
  for (const path of paths) {
    try {
      const refusal = (): Error => tooLarge(`It is larger than the limit of ${maxBytes} bytes.`);
      uploaded.push(await send(await buffer(upTo(createReadStream(path), maxBytes, refusal))));
    } catch (error) {
      const { code, message } = toFailure(error);
      throw new PaddockError(code, `Cannot add ${path}. ${message}`);
    }
  }
  return uploaded;
}

export function uploadCards(client: Client, paths: readonly string[], share = false): Promise<CharacterInfo[]> {
  return upload(paths, LIMITS.cardFileBytes, (body) =>
    client.json(api.v1.characters.$post, { query: { shared: String(share) }, body }),
  );
}

export async function uploadChats(
  client: Client,
  paths: readonly string[],
  { character, share = false }: { character?: string; share?: boolean } = {},
): Promise<ChatInfo[]> {
  const chats = await upload(paths, LIMITS.chatFileBytes, (body) =>
    client.json(api.v1.chats.$post, { query: { character, shared: String(share) }, body }),
  );
  for (const { id } of chats.filter((chat) => chat.character === null)) {
    console.error(`None of your shared cards has the name of the character in ${id}, so its battles have no persona.`);
  }
  return chats;
}

export interface SceneOptions {
  card?: string[];
  chat?: string[];
  character?: string[];
  wait: boolean;
}

export function withSceneOptions(command: Command): Command {
  return command
    .option(
      "--card <file...>",
      "character cards to share with every voter, as PNG or JSON (default: every shared character)",
    )
    .option("--character <id...>", "characters that the server already has")
    .option("--chat <file...>", "SillyTavern chats, as JSONL; voters will read them")
    .option("--no-wait", "return without waiting for the battles");
}

/** Cards go first, so that a chat finds its character. */
export async function uploadScenes(
  client: Client,
  { card = [], chat = [], character = [] }: SceneOptions,
): Promise<Pick<BattleOrder, "characters" | "chats">> {
  for (const id of character) await client.request(api.v1.characters[":id"].$get, { param: { id } });
  const characters = [...character, ...(await uploadCards(client, card, true)).map(({ id }) => id)];
  return { characters, chats: (await uploadChats(client, chat)).map(({ id }) => id) };
}
