import { PaddockError } from "../../../errors/errors.js";
import type { Card } from "../../../prompt/cards/card.js";
import { conversationWith, expandMacros, greetingsOf } from "../../../prompt/cards/persona.js";
import { type Conversation, type Message, recentMessages } from "../../../prompt/conversation.js";
import type { Caller } from "../../accounts/caller.js";
import { GENERAL_OPENERS } from "../characters/built-in.js";
import type { Characters } from "../characters/characters.js";
import type { Chats } from "../characters/chats.js";
import { anyOf, type Random } from "./pairing.js";
import type { Scene } from "./record.js";

const USER_NAME = "You";

export interface Opening {
  character: string;
  message: string;
  userName?: string | null;
  /** Counts from 0, through the first message and then the alternate greetings. */
  greeting?: number | null;
}

/** Makes a new scene at each call. */
export type SceneSource = () => Scene;

function greeted(card: Card, userName: string, greeting: string | undefined): Message[] {
  return greeting ? [{ role: "assistant", content: expandMacros(greeting, card, userName) }] : [];
}

function opening(
  character: string,
  card: Card,
  userName: string,
  greeting: string | undefined,
  message: string,
): Scene {
  const messages: Message[] = [...greeted(card, userName, greeting), { role: "user", content: message }];
  return { character, conversation: conversationWith(card, userName, messages) };
}

function openersOf({ extensions }: Card): readonly string[] {
  return extensions?.paddock?.openers.length ? extensions.paddock.openers : GENERAL_OPENERS;
}

/** What a voter sees before their first message. */
export const firstTurnOf = (card: Card): Conversation =>
  conversationWith(card, USER_NAME, greeted(card, USER_NAME, greetingsOf(card)[0]));

/** Builds what a battle's two sides are asked to continue. */
export class Scenes {
  constructor(private readonly services: { characters: Characters; chats: Chats; random: Random }) {}

  async opened({ character, message, userName, greeting }: Opening, voter: Caller): Promise<Scene> {
    const card = await this.services.characters.card(character, voter);
    const greetings = greetingsOf(card);
    if (greeting && greeting >= greetings.length) {
      throw new PaddockError(
        "invalid_request",
        `greeting is ${greeting}, but ${card.name} has ${greetings.length}, counted from 0.`,
      );
    }
    return opening(character, card, userName ?? USER_NAME, greetings[greeting ?? 0], message);
  }

  continued({ character, conversation }: Scene, reply: string, message: string, voter: Caller): Promise<Scene> {
    const messages: Message[] = [
      ...conversation.messages,
      { role: "assistant", content: reply },
      { role: "user", content: message },
    ];
    return this.stage(character, conversation, voter).then((sceneWith) => sceneWith(messages));
  }

  async any(voter: Caller): Promise<Scene> {
    const id = anyOf(await this.shared(voter), this.services.random);
    return (await this.ofCharacter(id, voter))();
  }

  /** A greeting, then one of the card's own openers or a general one. */
  async ofCharacter(id: string, caller: Caller): Promise<SceneSource> {
    const { characters, random } = this.services;
    const card = await characters.card(id, caller);
    const opener = (): string => expandMacros(anyOf(openersOf(card), random), card, USER_NAME);
    return () => opening(id, card, USER_NAME, anyOf(greetingsOf(card), random), opener());
  }

  /** The chat up to one of the user's messages. */
  async ofChat(id: string, caller: Caller): Promise<SceneSource> {
    const { character, conversation } = await this.services.chats.scene(id, caller);
    const { messages } = conversation;
    const sceneWith = await this.stage(character, conversation, caller);
    const ends = messages.flatMap(({ role }, index) => (role === "user" ? [index + 1] : []));
    return () => sceneWith(messages.slice(0, anyOf(ends, this.services.random)));
  }

  /** The longest scene of each. With none named, of every shared character. */
  async longest({ characters, chats }: Record<"characters" | "chats", string[]>, caller: Caller): Promise<Scene[]> {
    const longestOf = (texts: readonly string[]): string | undefined =>
      texts.toSorted((a, b) => b.length - a.length)[0];
    const scenes: Scene[] = [];
    for (const id of characters.length + chats.length > 0 ? characters : await this.shared(caller)) {
      const card = await this.services.characters.card(id, caller);
      const opener = expandMacros(longestOf(openersOf(card)) as string, card, USER_NAME);
      scenes.push(opening(id, card, USER_NAME, longestOf(greetingsOf(card)), opener));
    }
    for (const id of chats) {
      const { character, conversation } = await this.services.chats.scene(id, caller);
      const end = conversation.messages.findLastIndex(({ role }) => role === "user") + 1;
      scenes.push((await this.stage(character, conversation, caller))(conversation.messages.slice(0, end)));
    }
    return scenes;
  }

  /** The ids of the characters that every voter may be dealt. */
  async shared(caller: Caller): Promise<string[]> {
    return (await this.services.characters.list(caller)).flatMap(({ id, shared }) => (shared ? id : []));
  }

  /** The lore follows the messages. If the character has been removed, the persona stays as it was. */
  private async stage(
    character: string | undefined,
    before: Conversation,
    caller: Caller,
  ): Promise<(messages: Message[]) => Scene> {
    const card = character === undefined ? undefined : await this.services.characters.findCard(character, caller);
    return (all) => {
      const messages = recentMessages(all);
      return {
        character,
        conversation: card ? conversationWith(card, before.userName, messages) : { ...before, messages },
      };
    };
  }
}
