import { PaddockError } from "../../errors/errors.js";
import { ChatTemplate } from "../../prompt/chat-template.js";
import {
  type CallSyntax,
  type Conversation,
  type Layout,
  type Message,
  type Prompt,
  promptEnd,
} from "../../prompt/conversation.js";
import { formatterLayout } from "../../prompt/formatter-layout.js";
import { goCallSyntax, goLayout } from "../../prompt/go/layout.js";
import type { ReplySyntax } from "../../prompt/grammar/shape.js";
import { TAGGED, toolsAsText } from "../../prompt/tools.js";
import { type Budget, truncate, type Truncation } from "../../prompt/truncation.js";
import type { ChatInput, PromptInput } from "../../protocol/worker.js";
import { THOUGHT_END, THOUGHT_START } from "../../reply/markers.js";
import type { Model } from "../llama/model.js";
import { Vocabulary } from "../llama/vocabulary.js";

export interface EncodedPrompt {
  prompt: Prompt;
  tokens: number[];
  truncation?: Truncation;
}

export interface CutPrompt extends EncodedPrompt {
  kept: Conversation;
}

function countingOnce(layout: Layout): Layout {
  const counts = new Map<Message, number>();
  return {
    ...layout,
    messageTokens(message) {
      if (!counts.has(message)) counts.set(message, layout.messageTokens(message));
      return counts.get(message) as number;
    },
  };
}

const charsOf = (prompt: Prompt): number => prompt.reduce((sum, segment) => sum + segment.text.length, 0);

/** Renders and tokenizes prompts for one model. */
export class Prompter {
  private chatTemplate?: ChatTemplate;

  constructor(
    readonly vocabulary: Vocabulary,
    readonly contextTokens: number,
    readonly templateSource: string | undefined,
  ) {}

  static of(model: Model, contextTokens: number = model.contextTokens): Prompter {
    return new Prompter(new Vocabulary(model), contextTokens, model.metadata("tokenizer.chat_template"));
  }

  /** The whole input. The caller checks that it fits. */
  whole(input: PromptInput): EncodedPrompt {
    if (input.kind === "tokens") {
      this.requireKnown(input.tokens, "The prompt");
      return this.fromTokens(input.tokens);
    }
    const prompt =
      input.kind === "text"
        ? (input.segments ?? [{ text: input.text, inserted: false }])
        : this.layout(input.conversation, input.formatter).render(input.conversation);
    this.requirePlausibleSize(prompt);
    return { prompt, tokens: this.encode(prompt, input) };
  }

  requireKnown(tokens: readonly number[], holder: string): void {
    const { size } = this.vocabulary;
    const stray = tokens.find((token) => token >= size);
    if (stray === undefined) return;
    throw new PaddockError("invalid_request", `${holder} holds the token ${stray}. Use ids from 0 to ${size - 1}.`);
  }

  /** How the model will write its reply to `prompt`. */
  syntaxOf({ conversation, formatter }: ChatInput, prompt: string): ReplySyntax {
    const thinks =
      formatter === "auto" && this.templateSource?.includes(THOUGHT_END) && !prompt.trimEnd().endsWith(THOUGHT_END);
    // A user's message may end so too, but then the template's own text follows it.
    const isOpen = prompt.trimEnd().endsWith(THOUGHT_START);
    return {
      reasoning: isOpen ? "open" : thinks ? "possible" : undefined,
      calls: conversation.tools && (this.ownCallSyntax(conversation, formatter) ?? TAGGED),
    };
  }

  /** As much of the input as the budget allows. */
  within(input: PromptInput, budget: Budget): EncodedPrompt {
    return input.kind === "chat"
      ? this.cutter(input, budget)(input.conversation.messages)
      : this.endOf(input, budget.tokens);
  }

  /** Fits one scene to the budget, if there is one, with any messages. A message is counted once, however often it comes. */
  cutter(input: ChatInput, budget: Budget | undefined): (messages: Message[]) => CutPrompt {
    const layout = countingOnce(this.layout(input.conversation, input.formatter));
    const encode = (kept: Conversation): CutPrompt => {
      const prompt = layout.render(kept);
      this.requirePlausibleSize(prompt);
      return { prompt, tokens: this.encode(prompt, input), kept };
    };
    return (messages) => {
      const conversation = { ...input.conversation, messages };
      if (!budget) return encode(conversation);
      // Parts can tokenize differently once joined, so the whole is counted, and cut again if it is over.
      for (let tokens = budget.tokens - this.encode([], input).length; ;) {
        const { conversation: kept, truncation } = truncate(conversation, layout, { ...budget, tokens });
        const encoded = encode(kept);
        const lostSomething = truncation.droppedMessages > 0 || truncation.shortened.length > 0;
        if (encoded.tokens.length <= budget.tokens) {
          return { ...encoded, truncation: lostSomething ? truncation : undefined };
        }
        tokens -= encoded.tokens.length - budget.tokens;
      }
    };
  }

  /** Adds the tokenizer's leading token, unless it is there or a chat template is in charge of it. */
  encode(prompt: Prompt, input: PromptInput): number[] {
    const tokens = this.vocabulary.encode(prompt);
    const leading = input.kind === "chat" && input.formatter === "auto" ? undefined : this.vocabulary.leadingToken;
    return leading === undefined || tokens[0] === leading ? tokens : [leading, ...tokens];
  }

  /** The last `limit` tokens, still led by the tokenizer's leading token if they were. */
  lastTokens(tokens: number[], limit: number): number[] {
    if (tokens.length <= limit) return tokens;
    const lead = tokens[0] === this.vocabulary.leadingToken ? tokens.slice(0, 1) : [];
    return [...lead, ...tokens.slice(tokens.length - limit + lead.length)];
  }

  private endOf(input: Exclude<PromptInput, { kind: "chat" }>, limit: number): EncodedPrompt {
    const maxChars = limit * this.vocabulary.maxTokenChars;
    const end = this.whole(
      input.kind === "text"
        ? {
            ...input,
            text: input.text.slice(-maxChars),
            segments: input.segments && promptEnd(input.segments, maxChars),
          }
        : input,
    );
    if (end.tokens.length <= limit && (input.kind === "tokens" || input.text.length <= maxChars)) return end;
    return {
      ...this.fromTokens(this.lastTokens(end.tokens, limit)),
      truncation: { droppedMessages: 0, shortened: ["prompt"] },
    };
  }

  private fromTokens(tokens: number[]): EncodedPrompt {
    return { prompt: [{ text: this.vocabulary.text(tokens), inserted: false }], tokens };
  }

  private requirePlausibleSize(prompt: Prompt): void {
    const atLeast = this.fewestTokens(prompt);
    if (atLeast > this.contextTokens) {
      throw new PaddockError(
        "context_length_exceeded",
        `The prompt has ${charsOf(prompt)} characters, which is at least ${atLeast} tokens, and the context holds ` +
          `${this.contextTokens}. Shorten it, or set max_input_tokens to have it truncated.`,
      );
    }
  }

  /** A bound that needs no tokenizing, which takes a hundred times a text's size in memory. */
  private fewestTokens(prompt: Prompt): number {
    return Math.ceil(charsOf(prompt) / this.vocabulary.maxTokenChars);
  }

  private ownCallSyntax(conversation: Conversation, formatter: ChatInput["formatter"]): CallSyntax | undefined {
    if (formatter === "auto") return this.template().callSyntax();
    return "slots" in formatter ? goCallSyntax(formatter, conversation) : undefined;
  }

  private layout(conversation: Conversation, formatter: ChatInput["formatter"]): Layout {
    const count = (prompt: Prompt): number => {
      const atLeast = this.fewestTokens(prompt);
      return atLeast > this.contextTokens ? atLeast : this.vocabulary.encode(prompt).length;
    };
    const isFormatter = formatter !== "auto" && !("slots" in formatter);
    const layout = isFormatter
      ? formatterLayout(formatter, conversation, count)
      : formatter === "auto"
        ? this.template().layout(conversation, count)
        : goLayout(formatter, this.vocabulary.special.pattern, count);
    const { tools, messages, opening } = conversation;
    const asText = (tools || messages.some(({ calls }) => calls)) && !this.ownCallSyntax(conversation, formatter);
    // A formatter's prompt ends at the speaker's colon.
    const start = opening ? [{ text: isFormatter ? ` ${opening}` : opening, inserted: true }] : [];
    return { ...layout, render: (kept) => [...layout.render(asText ? toolsAsText(kept) : kept), ...start] };
  }

  private template(): ChatTemplate {
    if (!this.templateSource) {
      throw new PaddockError(
        "invalid_request",
        `The formatter "auto" needs a chat template, and this model has none. Choose a preset such as pygmalion.`,
      );
    }
    return (this.chatTemplate ??= new ChatTemplate(this.templateSource, this.vocabulary.special));
  }
}
