import { PaddockError } from "../../errors/errors.js";
import { promptText } from "../../prompt/conversation.js";
import { Matcher } from "../../prompt/grammar/matcher.js";
import { grammarOf } from "../../prompt/grammar/shape.js";
import type { Budget } from "../../prompt/truncation.js";
import { biasesOf, type Sampling } from "../../protocol/parameters.js";
import { replyOptionsOf } from "../../protocol/reply-options.js";
import type { Accepted, EmbedRequest, GenerateRequest, PromptInput, ScoreRequest } from "../../protocol/worker.js";
import { THOUGHT_END } from "../../reply/markers.js";
import { thoughtRoom } from "../../reply/thought.js";
import type { Task } from "./engine-messages.js";
import { lineageOf } from "./next-turn.js";
import type { EncodedPrompt, Prompter } from "./prompter.js";

/** A request that is known to fit, as tokens. */
export interface PreparedTask {
  accepted: Accepted;
  task: Task;
}

function accept({ prompt, tokens, truncation }: EncodedPrompt): Accepted {
  return { type: "accepted", prompt: promptText(prompt), promptTokens: tokens.length, truncation };
}

/** What a prompt may take of the context, beside its reply. */
export function promptBudget({ contextTokens }: Prompter, budget: Budget, replyTokens = 1): Budget {
  return { ...budget, tokens: Math.min(budget.tokens, contextTokens - replyTokens) };
}

function textTokensIn({ contextTokens, vocabulary }: Prompter, window: Budget): number {
  return Math.min(window.tokens, contextTokens) - (vocabulary.trailingToken === undefined ? 0 : 1);
}

/** What a reward model's context may take of its window. A reply gets at most half here. */
export function contextBudget(prompter: Prompter, window: Budget, replyTokens = Infinity): Budget {
  const tokens = textTokensIn(prompter, window);
  return { ...window, tokens: tokens - Math.min(replyTokens, tokens >> 1) };
}

function biasByToken(prompter: Prompter, sampling: Sampling): Map<number, number> {
  const byToken = new Map<number, number>();
  for (const [key, amount] of biasesOf(sampling)) {
    const tokens = typeof key === "number" ? [key] : prompter.vocabulary.encode([{ text: key, inserted: false }]);
    prompter.requireKnown(tokens, "logit_bias or banned_tokens");
    for (const token of tokens) byToken.set(token, (byToken.get(token) ?? 0) + amount);
  }
  return byToken;
}

/** A thought is closed at its own limit, or where it would crowd the answer out of `roomTokens`. */
function thoughtBudget(
  { vocabulary }: Prompter,
  { maxAnswerTokens, maxThoughtTokens = Infinity }: Pick<GenerateRequest, "maxAnswerTokens" | "maxThoughtTokens">,
  roomTokens: number,
): { maxThoughtTokens: number; thoughtEnd: number[] } {
  const thoughtEnd = vocabulary.encode([{ text: THOUGHT_END, inserted: false }]);
  const fitting = thoughtRoom(roomTokens, maxAnswerTokens) - thoughtEnd.length;
  return { maxThoughtTokens: Math.min(maxThoughtTokens, fitting), thoughtEnd };
}

export function prepareGeneration(
  prompter: Prompter,
  { input, inputBudget, shape, ...settings }: GenerateRequest,
): PreparedTask {
  const { contextTokens } = prompter;
  const { maxOutputTokens: limit, mayShortenReply } = settings;
  // Truncation still leaves the reply half of the context.
  const replyTokens = Math.min(limit ?? 1, mayShortenReply ? (inputBudget ? contextTokens >> 1 : 1) : Infinity);
  const room = contextTokens - replyTokens;
  if (room < 1) {
    throw new PaddockError(
      "context_length_exceeded",
      `A reply of ${replyTokens} tokens leaves no room for a prompt in this model's context of ${contextTokens}. Ask for a shorter reply.`,
    );
  }
  const encoded = inputBudget
    ? prompter.within(input, promptBudget(prompter, inputBudget, replyTokens))
    : prompter.whole(input);
  const { length } = encoded.tokens;
  if (length === 0) {
    throw new PaddockError("invalid_request", "The prompt is empty. Give the model some text to continue.");
  }
  if (length > room) {
    throw new PaddockError(
      "context_length_exceeded",
      `The prompt has ${length} tokens and the reply needs ${replyTokens}, but this model's context holds ${contextTokens}. ` +
        `Shorten either, or set max_input_tokens to have the prompt truncated.`,
    );
  }
  const accepted = accept(encoded);
  const syntax = input.kind === "chat" ? prompter.syntaxOf(input, accepted.prompt) : undefined;
  const grammar = shape && grammarOf(shape, syntax);
  // What this throws on the engine's thread would end the worker.
  if (grammar) new Matcher(grammar);
  return {
    accepted: { ...accepted, syntax },
    task: {
      ...settings,
      grammar,
      bias: biasByToken(prompter, settings.sampling),
      kind: "generate",
      prompt: encoded.tokens,
      maxOutputTokens: Math.min(limit ?? Infinity, contextTokens - length),
      ...thoughtBudget(prompter, settings, contextTokens - length),
      ...replyOptionsOf({ ...settings, input, shape }, syntax),
      lineage: lineageOf(input, inputBudget),
    },
  };
}

export function prepareScoring(
  prompter: Prompter,
  { context, replies, window, maxReplyTokens, priority }: ScoreRequest,
): PreparedTask {
  const { vocabulary } = prompter;
  const trailing = vocabulary.trailingToken === undefined ? [] : [vocabulary.trailingToken];
  const windowTokens = textTokensIn(prompter, window);
  const endings = replies.map((reply) => ({ text: context.kind === "chat" ? ` ${reply}` : reply, inserted: true }));
  // A reply that is longer than its share pushes the start of its own text out, below.
  const cutFor = (replyTokens?: number): EncodedPrompt =>
    prompter.within(context as PromptInput, contextBudget(prompter, window, replyTokens));
  const longest = Math.max(...endings.map((ending) => vocabulary.encode([ending]).length));
  const usual = cutFor(maxReplyTokens);
  // This tokenizer may need more tokens for a reply than the one that wrote it.
  const shared = usual.tokens.length + longest <= windowTokens ? usual : cutFor(longest);
  const texts = endings.map((ending) => [
    ...prompter.lastTokens(prompter.encode([...shared.prompt, ending], context as PromptInput), windowTokens),
    ...trailing,
  ]);
  if (texts.some((text) => text.length === 0)) {
    throw new PaddockError("invalid_request", "There is no text to score. Give a prompt.");
  }
  return {
    accepted: accept(shared),
    task: { kind: "score", texts, priority, lineage: lineageOf(context as PromptInput, window) },
  };
}

export function prepareEmbedding(prompter: Prompter, { texts, refusesLong, priority }: EmbedRequest): PreparedTask {
  const { vocabulary, contextTokens } = prompter;
  const present = (token: number | undefined): number[] => (token === undefined ? [] : [token]);
  const [leading, trailing] = [present(vocabulary.leadingToken), present(vocabulary.trailingToken)];
  const maxChars = contextTokens * vocabulary.maxTokenChars;
  const encode = (text: string): number[] => vocabulary.encode([{ text: text.slice(0, maxChars), inserted: true }]);
  const encoded = texts.map((text) => {
    if (Array.isArray(text)) prompter.requireKnown(text, "The input");
    const parts = Array.isArray(text) ? [] : typeof text === "string" ? [text] : text.pair;
    const own = Array.isArray(text)
      ? text
      : parts.flatMap((part, index) => [...(index ? vocabulary.pairSeparator : []), ...encode(part)]);
    const tokens = [
      ...(own[0] === leading[0] ? [] : leading),
      ...(own.at(-1) === trailing[0] ? own.slice(0, -1) : own),
    ];
    const [length, isCut] = [tokens.length + trailing.length, parts.some((part) => part.length > maxChars)];
    if (refusesLong && (isCut || length > contextTokens)) {
      throw new PaddockError(
        "context_length_exceeded",
        `A text has ${isCut ? "more than " : ""}${length} tokens, and this model reads ${contextTokens}. Split it into shorter ones.`,
      );
    }
    return [...tokens.slice(0, contextTokens - trailing.length), ...trailing];
  });
  if (encoded.length === 0 || encoded.some((tokens) => tokens.length === 0)) {
    throw new PaddockError("invalid_request", "A text is empty. Give the model something to read.");
  }
  const promptTokens = encoded.reduce((sum, tokens) => sum + tokens.length, 0);
  return {
    accepted: { type: "accepted", prompt: "", promptTokens },
    task: { kind: "embed", texts: encoded, priority },
  };
}
