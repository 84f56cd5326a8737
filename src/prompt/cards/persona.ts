import type { Conversation, Message } from "../conversation.js";
import type { Card } from "./card.js";
import { loreFor } from "./lorebook.js";

/** About 16,000 tokens. */
const MAX_SECTION_CHARS = 64_000;

const MACRO = /\{\{ *(char|user|original) *\}\}|<(bot|char|user)>|\{\{(?:\/\/|comment:|hidden_key:)[^{}]*\}\}/gi;

export const speakerOf = (card: Card): string => card.nickname || card.name;

/** `{{original}}` is the host's own prompt, which is empty here. Names are not expanded again. */
export function expandMacros(text: string, card: Card, userName: string): string {
  const names: Record<string, string> = { char: speakerOf(card), bot: speakerOf(card), user: userName };
  return text
    .slice(0, MAX_SECTION_CHARS)
    .replace(MACRO, (_, braced?: string, angled?: string) => names[(braced ?? angled ?? "").toLowerCase()] ?? "")
    .slice(0, MAX_SECTION_CHARS)
    .trim();
}

export const greetingsOf = (card: Card): string[] => [card.first_mes, ...card.alternate_greetings].filter(Boolean);

/**
 * Post-history instructions end the memory. As the newest message they would be kept first, and in a short window they
 * would push out what the user said.
 */
export function conversationWith(card: Card, userName: string, messages: Message[]): Conversation {
  const expand = (text: string): string => expandMacros(text, card, userName);
  function joined(parts: string[]): string {
    const trimmed = parts.map((part) => part.trim());
    return expand(trimmed.filter(Boolean).join("\n"));
  }
  const persona = [
    card.system_prompt,
    card.description,
    card.personality && `{{char}}'s personality: ${card.personality}`,
    card.scenario && `Scenario: ${card.scenario}`,
  ];
  const places = { before: joined([card.system_prompt]).length, after: joined(persona).length, expand };
  return {
    memory: joined([...persona, card.post_history_instructions]),
    lore: card.character_book ? loreFor(card.character_book, messages, places) : undefined,
    example: joined(card.mes_example.split(/<START>/i)),
    botName: speakerOf(card),
    userName,
    messages,
  };
}
