import { randomUUID } from "node:crypto";
import { createContext, Script } from "node:vm";
import { Template } from "@huggingface/jinja";
import { PaddockError, rootCause, systemCode } from "../errors.js";
import type { Conversation, Layout, Message, Prompt, TokenCounter } from "./conversation.js";

/** Real templates render thousands of messages in milliseconds; a repository's own may loop forever. */
const RENDER_TIMEOUT_MS = 2000;
const callRender = new Script("render()");

export interface SpecialTokens {
  bos: string;
  eos: string;
  /** A global pattern that matches the spelling of any special token. */
  pattern: RegExp;
}

/** For templates that insist on strict user and assistant turns, as Mistral's and Gemma's do. */
function alternate(messages: readonly Message[]): Message[] {
  const turns: Message[] = [];
  for (const { role, content } of messages) {
    const speaker = role === "assistant" ? "assistant" : "user";
    const last = turns.at(-1);
    if (last?.role === speaker) last.content += `\n\n${content}`;
    else turns.push({ role: speaker, content });
  }
  return turns[0]?.role === "user" ? turns : [{ role: "user", content: "" }, ...turns];
}

/** A model's own Jinja template. */
export class ChatTemplate {
  private readonly template: Template;
  /** Stands on both sides of a special spelling in a message while the template runs. No user can guess it. */
  private readonly fence = `\uFDD0${randomUUID()}\uFDD0`;
  private readonly timedScope = createContext({});

  constructor(
    source: string,
    private readonly special: SpecialTokens,
  ) {
    try {
      this.template = new Template(source);
    } catch (error) {
      throw new PaddockError(
        "unsupported_model",
        `The model's chat template cannot be parsed (${rootCause(error)}). Correct it, or set a formatter such as chatml.`,
      );
    }
  }

  layout(conversation: Conversation, count: TokenCounter): Layout {
    const text = (content: string): number => count([{ text: content, inserted: true }]);
    // The template's own tokens, measured by rendering messages of one token each.
    const overhead = (...roles: Message["role"][]): number =>
      count(this.render(roles.map((role) => ({ role, content: "a" })))) - roles.length;
    let turnTokens: number | undefined;
    const perTurn = (): number =>
      (turnTokens ??= Math.max(0, Math.ceil((overhead("user", "assistant", "user") - overhead("user")) / 2)));
    const hasSystem = Boolean(conversation.memory || conversation.example);

    return {
      render: ({ memory, example, messages }) => {
        const system = [memory, example].filter(Boolean).join("\n");
        const keepsSystem = system !== "" || (memory !== undefined && example === undefined);
        return this.render(keepsSystem ? [{ role: "system", content: system }, ...messages] : messages);
      },
      fixedTokens: () => (hasSystem ? overhead("system", "user") : overhead("user")) - perTurn(),
      sectionTokens: (section, content) => text(section === "example" && content ? `\n${content}` : content),
      messageTokens: ({ content }) => perTurn() + text(content),
    };
  }

  private render(messages: readonly Message[]): Prompt {
    const fenced = messages.map(({ role, content }) => ({
      role,
      content: content.replace(this.special.pattern, (spelling) => this.fence + spelling + this.fence),
    }));
    let output: string;
    try {
      output = this.run(fenced);
    } catch (refusal) {
      try {
        if (systemCode(refusal) === "ERR_SCRIPT_EXECUTION_TIMEOUT") throw refusal;
        output = this.run(alternate(fenced));
      } catch {
        throw new PaddockError(
          "invalid_request",
          `The model's chat template failed on these messages (${rootCause(refusal)}). Change them, or set a formatter such as chatml.`,
        );
      }
    }
    return output.split(this.fence).map((text, index) => ({ text, inserted: index % 2 === 1 }));
  }

  private run(messages: readonly Message[]): string {
    const { bos: bos_token, eos: eos_token } = this.special;
    this.timedScope.render = () =>
      this.template.render({ messages, add_generation_prompt: true, bos_token, eos_token });
    return callRender.runInContext(this.timedScope, { timeout: RENDER_TIMEOUT_MS }) as string;
  }
}
