/** Role-play chats reach a few thousand. */
export const MAX_MESSAGES = 20_000;
/** A name is repeated in every message of a prompt. */
export const MAX_NAME_CHARS = 200;

export interface Message {
  role: "user" | "assistant" | "system" | "tool";
  content: string;
}

export interface Conversation {
  /** The persona, or the system message. An absent section is left out along with its template. */
  memory?: string;
  /** The example dialogue, which Chaiverse calls `prompt`. */
  example?: string;
  botName: string;
  userName: string;
  messages: Message[];
}

/** From OpenAI's list, whose first system message is the persona. */
export function toConversation(messages: Message[]): Conversation {
  const memory = messages[0]?.role === "system" ? messages[0].content : undefined;
  return {
    memory,
    botName: "Assistant",
    userName: "User",
    messages: memory === undefined ? messages : messages.slice(1),
  };
}

/** A piece of a prompt. Special tokens count only where `inserted` is false, so a user's text stays text. */
export interface Segment {
  text: string;
  inserted: boolean;
}

export type Prompt = Segment[];

export function promptText(prompt: Prompt): string {
  return prompt.map((segment) => segment.text).join("");
}

export type TokenCounter = (prompt: Prompt) => number;

/** One way to write one conversation as a prompt, and what each part costs in tokens, its template included. */
export interface Layout {
  render(conversation: Conversation): Prompt;
  /** What is never cut. */
  fixedTokens(): number;
  sectionTokens(section: "memory" | "example", text: string): number;
  messageTokens(message: Message): number;
}

/** The newest messages, within about 8,000 tokens, for a record that is kept of every turn. */
export function recentMessages(messages: readonly Message[], maxChars = 32_000): Message[] {
  const kept: Message[] = [];
  for (let index = messages.length - 1, room = maxChars; index >= 0; index--) {
    const { role, content } = messages[index] as Message;
    if (content.length > room && kept.length > 0) break;
    kept.push({ role, content: content.slice(-maxChars) });
    // The role is stored too, so that empty messages are not free.
    room -= content.length + role.length;
  }
  return kept.reverse();
}
