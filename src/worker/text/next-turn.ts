import { digestOf } from "../../blobs/digest.js";
import type { Message } from "../../prompt/conversation.js";
import type { Budget } from "../../prompt/truncation.js";
import type { ChatInput, PromptInput } from "../../protocol/worker.js";
import { commonPrefixLength, type Lineage } from "../engine/work.js";
import type { Prompter } from "./prompter.js";

/** The user's latest messages stand in for their next one. */
const SAMPLED_MESSAGES = 12;
/** Each guess at a truncation step costs nearly a whole prompt. */
const MAX_GUESSES = 3;

/** A turn's name is a digest of all that decides its prompt, so no client has to say which conversation it is in. */
export function lineageOf(input: PromptInput, budget: Budget | undefined): Lineage | undefined {
  if (input.kind !== "chat") return undefined;
  const { messages, ...scene } = input.conversation;
  const nameOf = (length: number): string => digestOf([scene, input.formatter, budget, messages.slice(0, length)]);
  const lastReply = messages.findLastIndex(({ role }) => role === "assistant");
  return { turn: nameOf(messages.length), previous: lastReply < 0 ? undefined : nameOf(lastReply) };
}

/**
 * The tokens that the next prompt may begin with, likeliest first. There are several where a truncation step is near,
 * because the length of the user's next message decides where the cut falls.
 */
export function likelyNextPrompts(
  prompter: Prompter,
  input: ChatInput,
  reply: string,
  budget: Budget | undefined,
): number[][] {
  const saying = (messages: Message[], content: string): Message[] => [...messages, { role: "user", content }];
  const history: Message[] = [...input.conversation.messages, { role: "assistant", content: reply }];
  const said = history.filter(({ role }) => role === "user").slice(budget ? -SAMPLED_MESSAGES : -1);
  const cut = prompter.cutter(input, budget);

  const guesses = new Map<string, { prompt: number[]; votes: number }>();
  for (const { content } of said.toReversed()) {
    const { tokens, kept } = cut(saying(history, content));
    const silent = { ...kept, messages: saying(kept.messages.slice(0, -1), "") };
    const prompt = tokens.slice(
      0,
      commonPrefixLength(tokens, prompter.whole({ ...input, conversation: silent }).tokens),
    );
    const key = JSON.stringify([kept.messages.length, kept.example?.length]);
    const guess = guesses.get(key) ?? { prompt, votes: 0 };
    guess.votes++;
    guesses.set(key, guess);
  }
  return [...guesses.values()]
    .sort((a, b) => b.votes - a.votes)
    .map(({ prompt }) => prompt)
    .filter(({ length }) => length > 0 && length < prompter.contextTokens)
    .slice(0, MAX_GUESSES);
}
