import { normalized } from "../../input/text.js";
import { type Conversation, wholeMemory } from "../../prompt/conversation.js";

/** No answer needs this many of a persona's words in a row. */
const ECHO_WORDS = 10;
const SHORTEST_SENTENCE_WORDS = 3;
const REPEATED_WORDS = 5;
const OUT_OF_CHARACTER =
  /\b(as an|i m an|i am an|i m just an|i m a|i am a|as a) (ai|artificial intelligence|(large |text based )?(language model|chatbot|ai))\b/;

/** Scripts that are written without spaces have a word to a character. */
const WORD =
  /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}]|(?:(?![\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}])[\p{L}\p{M}\p{N}])+/gu;
const wordsOf = (text: string): string[] => normalized(text, "NFKC").toLowerCase().match(WORD) ?? [];
const spelled = (words: readonly string[]): string => ` ${words.join(" ")} `;

const runsOf = (words: readonly string[], length: number): string[] =>
  words.slice(length - 1).map((_, start) => spelled(words.slice(start, start + length)));

/** As whole words, in any letter case, in the singular or with a plural s. */
export function mentions(text: string, answers: readonly string[]): boolean {
  const said = spelled(wordsOf(text));
  return answers
    .map(wordsOf)
    .some((words) => words.length > 0 && ["", "s", "es"].some((end) => said.includes(` ${words.join(" ")}${end} `)));
}

/** A persona in the first person may answer with one of its own sentences. */
function echoes(reply: string, persona: string): boolean {
  const said = spelled(wordsOf(reply));
  const copied = persona
    .split(/(?<=[.!?])\s+|\n/)
    .map(wordsOf)
    .filter((words) => words.length >= SHORTEST_SENTENCE_WORDS && said.includes(spelled(words)));
  if (copied.length === 1 && copied[0]?.some((word) => word === "i" || word === "my")) return false;
  return copied.length > 0 || runsOf(wordsOf(persona), ECHO_WORDS).some((run) => said.includes(run));
}

function repeats(reply: string, { messages }: Conversation): boolean {
  const words = wordsOf(reply);
  const runs = runsOf(words, REPEATED_WORDS);
  const saidAgain = (message: string[]): boolean =>
    message.length >= REPEATED_WORDS && spelled(words).includes(spelled(message));
  return (
    new Set(runs).size < 0.75 * runs.length ||
    messages.some(({ role, content }) => role === "assistant" && saidAgain(wordsOf(content)))
  );
}

function speaksForUser(reply: string, { userName }: Conversation): boolean {
  const speakers = [...reply.matchAll(/(?:^|[\n.!?"*])\s*(\p{L}+) ?:/gu)].map(([, name = ""]) => name.toLowerCase());
  return speakers.some((name) => [userName.toLowerCase(), "user", "you"].includes(name));
}

/** From 0 to 1. `others` are the answers to the character's other questions. */
export function markReply(
  reply: string,
  scene: Conversation,
  { answers, others }: { answers: readonly string[]; others: readonly (readonly string[])[] },
): { value: number; notes: string[] } {
  const recites = others.length >= 2 && others.every((other) => mentions(reply, other));
  const faults: [isFound: boolean, cost: number, note: string][] = [
    [!mentions(reply, answers), 1, "misses the fact"],
    [recites || echoes(reply, wholeMemory(scene) ?? ""), 1, "echoes the persona"],
    [speaksForUser(reply, scene), 0.5, "speaks for the user"],
    [repeats(reply, scene), 0.5, "repeats itself"],
    [OUT_OF_CHARACTER.test(spelled(wordsOf(reply))), 0.5, "says that it is an AI"],
  ];
  const found = faults.filter(([isFound]) => isFound);
  const mark = found.reduce((left, [, cost]) => left - cost, 1);
  return { value: Math.max(0, mark), notes: found.map(([, , note]) => note) };
}
