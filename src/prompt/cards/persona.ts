import type { Conversation, Message } from "../conversation.js";
import type { Card } from "./card.js";
import { loreFor } from "./lorebook.js";

/** About 16,000 tokens, of which a usual window takes 256. */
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
  const lore = card.character_book ? loreFor(card.character_book, messages) : { before: [], after: [] };
  const joined = (parts: string[]): string =>
    expandMacros(
      parts
        .map((part) => part.trim())
        .filter(Boolean)
        .join("\n"),
      card,
      userName,
    );
  return {
    memory: joined([
      card.system_prompt,
      ...lore.before,
      card.description,
      card.personality && `{{char}}'s personality: ${card.personality}`,
      card.scenario && `Scenario: ${card.scenario}`,
      ...lore.after,
      card.post_history_instructions,
    ]),
    example: joined(card.mes_example.split(/<START>/i)),
    botName: speakerOf(card),
    userName,
    messages,
  };
}
