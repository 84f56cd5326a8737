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
