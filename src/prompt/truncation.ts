import { PaddockError } from "../errors/errors.js";
import type { Conversation, Layout, Message } from "./conversation.js";

/** What was left out to make a prompt fit. */
export interface Truncation {
  droppedMessages: number;
  /** Parts that lost text, by their names in the API. */
  shortened: ("memory" | "lore" | "prompt" | "message")[];
}

export interface Budget {
  tokens: number;
  /** The share of `tokens` that is freed at once when the history overflows. */
  step: number;
}

/** The longest start or end of `text` that `fits`; undefined when not even one character does. */
function shorten(text: string, keep: "start" | "end", fits: (text: string) => boolean): string | undefined {
  if (fits(text)) return text;
  const piece = (length: number): string =>
    keep === "start"
      ? text.slice(0, length).replace(/[\uD800-\uDBFF]$/, "")
      : text.slice(text.length - length).replace(/^[\uDC00-\uDFFF]/, "");
  // Doubling first keeps the work in proportion to what is kept, not to the text.
  let fitting = 0;
  let tooLong = 1;
  while (tooLong < text.length && fits(piece(tooLong))) [fitting, tooLong] = [tooLong, 2 * tooLong];
  tooLong = Math.min(tooLong, text.length);
  while (tooLong - fitting > 1) {
    const middle = (fitting + tooLong) >> 1;
    if (fits(piece(middle))) fitting = middle;
    else tooLong = middle;
  }
  return piece(fitting) || undefined;
}

/**
 * Replays the conversation from its first message, freeing a whole step at each overflow. The cut therefore depends on
 * the conversation alone, and stays put between steps, which is what keeps the prefix cache useful.
 */
function replaySteps(
  costs: readonly number[],
  exampleTokens: number,
  room: number,
  stepTokens: number,
): { firstKept: number; exampleRoom: number } {
  let firstKept = 0;
  let history = 0;
  let exampleRoom = Math.min(exampleTokens, room);
  costs.forEach((cost, newest) => {
    history += cost;
    if (stepTokens > 0 && history + exampleRoom <= room) return;
    const target = room - stepTokens;
    while (history > target && firstKept < newest) history -= costs[firstKept++] ?? 0;
    exampleRoom = Math.max(0, Math.min(exampleTokens, target - history));
  });
  return { firstKept, exampleRoom };
}

function tooSmall(budget: Budget): PaddockError {
  return new PaddockError(
    "context_length_exceeded",
    `The formatter's own text leaves no room for a message in ${budget.tokens} tokens. ` +
      `Raise max_input_tokens (for a reward model, reward_max_token_input), or shorten the templates.`,
  );
}

/** Spends the budget on the response template, then the memory, the newest messages and the example. */
export function truncate(
  conversation: Conversation,
  layout: Layout,
  budget: Budget,
): { conversation: Conversation; truncation: Truncation } {
  const left = budget.tokens - layout.fixedTokens();
  if (left < 0) throw tooSmall(budget);
  const cost = (section: "memory" | "example", text: string | undefined): number =>
    text === undefined ? 0 : layout.sectionTokens(section, text);
  const fit = (section: "memory" | "example", keep: "start" | "end", tokens: number): string | undefined => {
    const text = conversation[section];
    return text === undefined ? undefined : shorten(text, keep, (piece) => cost(section, piece) <= tokens);
  };

  const memory = fit("memory", "start", Math.floor(left / 2));
  const room = left - cost("memory", memory);
  const costs = conversation.messages.map((message) => layout.messageTokens(message));
  const stepTokens = Math.floor(budget.tokens * budget.step);
  const { firstKept, exampleRoom } = replaySteps(costs, cost("example", conversation.example), room, stepTokens);
  const example = fit("example", "end", exampleRoom);

  let messages: Message[] = conversation.messages.slice(firstKept);
  const newest = messages.at(-1);
  const newestOverflows = newest !== undefined && (costs.at(-1) ?? 0) > room;
  if (newestOverflows) {
    const content = shorten(
      newest.content,
      "end",
      (piece) => layout.messageTokens({ ...newest, content: piece }) <= room,
    );
    if (content === undefined) throw tooSmall(budget);
    messages = [{ ...newest, content }];
  }

  const shortened: Truncation["shortened"] = [];
  if ((memory ?? "") !== (conversation.memory ?? "")) shortened.push("memory");
  if ((example ?? "") !== (conversation.example ?? "")) shortened.push("prompt");
  if (newestOverflows) shortened.push("message");
  return {
    conversation: { ...conversation, memory, example, messages },
    truncation: { droppedMessages: firstKept, shortened },
  };
}
