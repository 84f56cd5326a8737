import {
  type Conversation,
  type Layout,
  type Message,
  type Prompt,
  type TokenCounter,
  wholeMemory,
} from "./conversation.js";
import { type FormatPart, parseFormatString } from "./format-string.js";
import { TEMPLATE_FIELDS, type TemplateName, type Templates } from "./formatter.js";

/** Five templates have no place for these roles, so they speak as a user of this name. */
const OTHER_SPEAKERS: Partial<Record<Message["role"], string>> = { system: "System", tool: "Tool" };

export function formatterLayout(
  templates: Templates,
  { botName, userName }: Conversation,
  count: TokenCounter,
): Layout {
  const parsed: Partial<Record<TemplateName, FormatPart[]>> = {};
  function fill(name: TemplateName, text: string, speaker: string = userName): Prompt {
    const names: Record<string, string> = { bot_name: botName, user_name: speaker };
    const parts = (parsed[name] ??= parseFormatString(templates[name], TEMPLATE_FIELDS[name]));
    return parts.map((part) =>
      "literal" in part ? { text: part.literal, inserted: false } : { text: names[part.field] ?? text, inserted: true },
    );
  }
  const section = (name: "memory" | "example", text: string | undefined): Prompt =>
    text === undefined ? [] : fill(name === "memory" ? "memory_template" : "prompt_template", text);
  const turn = ({ role, content, name }: Message): Prompt =>
    fill(
      role === "assistant" ? "bot_template" : "user_template",
      content,
      role === "user" ? name : OTHER_SPEAKERS[role],
    );

  return {
    render: ({ memory, lore, example, messages }) => [
      ...section("memory", wholeMemory({ memory, lore })),
      ...section("example", example),
      ...messages.flatMap(turn),
      ...fill("response_template", ""),
    ],
    fixedTokens: () => count(fill("response_template", "")),
    sectionTokens: (name, text) => count(section(name, text)),
    messageTokens: (message) => count(turn(message)),
  };
}
