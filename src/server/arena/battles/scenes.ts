import { invalid } from "../../../errors/errors.js";
import type { Card } from "../../../prompt/cards/card.js";
import { conversationWith, expandMacros, greetingsOf } from "../../../prompt/cards/persona.js";
import { type Conversation, type Message, recentMessages } from "../../../prompt/conversation.js";
import type { Caller } from "../../accounts/caller.js";
import { GENERAL_OPENERS } from "../characters/built-in.js";
import type { CharacterCards } from "../characters/characters.js";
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

function opening(id: string, card: Card, greeting: string | undefined, message: string, user = USER_NAME): Scene {
  const messages: Message[] = [...greeted(card, user, greeting), { role: "user", content: message }];
  return { character: id, conversation: conversationWith(card, user, messages) };
}

function openersOf({ extensions }: Card): readonly string[] {
  return extensions?.paddock?.openers.length ? extensions.paddock.openers : GENERAL_OPENERS;
}

/** What a voter sees before their first message. */
export const firstTurnOf = (card: Card): Conversation =>
  conversationWith(card, USER_NAME, greeted(card, USER_NAME, greetingsOf(card)[0]));

/** Builds what a battle's two sides are asked to continue. */
export class Scenes {
  constructor(private readonly services: { characters: CharacterCards; chats: Chats; random: Random }) {}

  async opened({ character, message, userName, greeting }: Opening, voter: Caller): Promise<Scene> {
    const card = await this.services.characters.card(character, voter);
    const greetings = greetingsOf(card);
    if (greeting && greeting >= greetings.length) {
      throw invalid(`greeting is ${greeting}, but ${card.name} has ${greetings.length}, counted from 0.`);
    }
    return opening(character, card, greetings[greeting ?? 0], message, userName ?? USER_NAME);
  }

  async continued(scene: Scene, reply: string, message: string, voter: Caller): Promise<Scene> {
    const sceneWith = await this.stage(scene, voter);
    const { messages } = scene.conversation;
    const next = sceneWith([...messages, { role: "assistant", content: reply }, { role: "user", content: message }]);
    return { ...next, chat: scene.chat };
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
    return () => opening(id, card, anyOf(greetingsOf(card), random), opener());
  }

  /** The chat up to one of the user's messages. */
  async ofChat(id: string, caller: Caller): Promise<SceneSource> {
    const chat = await this.services.chats.scene(id, caller);
    const { messages } = chat.conversation;
    const sceneWith = await this.stage(chat, caller);
    const ends = messages.flatMap(({ role }, index) => (role === "user" ? [index + 1] : []));
    return () => ({ ...sceneWith(messages.slice(0, anyOf(ends, this.services.random))), chat: id });
  }

  /** The longest scene of each. With none named, of every shared character. */
  async longest({ characters, chats }: Record<"characters" | "chats", string[]>, caller: Caller): Promise<Scene[]> {
    const longestOf = (texts: readonly string[]): string | undefined =>
      texts.toSorted((a, b) => b.length - a.length)[0];
    const scenes: Scene[] = [];
    for (const id of characters.length + chats.length > 0 ? characters : await this.shared(caller)) {
      const card = await this.services.characters.card(id, caller);
      const opener = expandMacros(longestOf(openersOf(card)) as string, card, USER_NAME);
      scenes.push(opening(id, card, longestOf(greetingsOf(card)), opener));
    }
    for (const id of chats) {
      const { character, conversation } = await this.services.chats.scene(id, caller);
      const end = conversation.messages.findLastIndex(({ role }) => role === "user") + 1;
      scenes.push((await this.stage({ character, conversation }, caller))(conversation.messages.slice(0, end)));
    }
    return scenes;
  }

  /** The ids of the characters that every voter may be dealt. */
  async shared(caller: Caller): Promise<string[]> {
    return (await this.services.characters.list(caller)).flatMap(({ id, shared }) => (shared ? id : []));
  }

  /** The lore follows the messages. If the character has been removed, the persona stays as it was. */
  private async stage({ character, conversation: before }: Scene, caller: Caller): Promise<(all: Message[]) => Scene> {
    const card = character === undefined ? undefined : await this.services.characters.findCard(character, caller);
    return (all) => {
      const messages = recentMessages(all);
      const conversation = card ? conversationWith(card, before.userName, messages) : { ...before, messages };
      return { character, conversation };
    };
  }
}
