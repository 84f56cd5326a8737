import { THOUGHT_END, THOUGHT_START } from "./markers.js";

/** "open" when the prompt ends inside a thought, and "possible" when the reply may begin with one. */
export type Reasoning = "open" | "possible";

/** Room for the blank line after a thought. White space beyond it counts as the answer's, so that it cannot run on. */
const MAX_GAP_TOKENS = 4;
/** What an answer with no limit is sure to get of the context: a few paragraphs. */
const USUAL_ANSWER_TOKENS = 512;

/** The longest thought that leaves the answer its share of `roomTokens`, which is what the prompt left of the context. */
export function thoughtRoom(roomTokens: number, maxAnswerTokens = USUAL_ANSWER_TOKENS): number {
  return roomTokens - Math.min(maxAnswerTokens, roomTokens >> 1) - MAX_GAP_TOKENS;
}

/** Follows one reply to find where its answer starts, which is after any thought and the white space that follows it. */
export class Thought {
  /** A reply is "undecided" while all of it may still be the start of a thought. */
  phase: "undecided" | "thought" | "gap" | "answer";
  hasBegun: boolean;
  /** The tokens before the answer, with the markers. */
  tokens = 0;
  /** The length of the answer so far. */
  answerChars = 0;
  private unread = "";
  private gapTokens = 0;

  /** Without `reasoning`, the whole reply is the answer. */
  constructor(reasoning?: Reasoning) {
    this.hasBegun = reasoning === "open";
    this.phase = this.hasBegun ? "thought" : reasoning ? "undecided" : "answer";
  }

  /** Takes the next text of the reply. How the reply is cut into pieces changes nothing. */
  read(text: string, isLast = false): void {
    this.unread += text;
    if (this.phase === "undecided") {
      const start = this.unread.trimStart();
      this.hasBegun = start.startsWith(THOUGHT_START);
      if (this.hasBegun) this.phase = "thought";
      else if (isLast || !THOUGHT_START.startsWith(start)) this.phase = "answer";
    }
    if (this.phase === "thought") {
      const end = this.unread.indexOf(THOUGHT_END);
      this.unread = this.unread.slice(end < 0 ? -THOUGHT_END.length : end + THOUGHT_END.length);
      if (end >= 0) this.phase = "gap";
    }
    if (this.phase === "gap") {
      this.unread = this.unread.trimStart();
      if (this.unread !== "") this.phase = "answer";
    }
    if (this.phase === "answer") {
      this.answerChars += this.unread.length;
      this.unread = "";
    }
  }

  /** Takes the number of tokens that have been read, and says whether all of them came before the answer. */
  count(totalTokens: number): boolean {
    const isBefore = this.phase === "thought" || (this.phase === "gap" && this.gapTokens++ <= MAX_GAP_TOKENS);
    if (isBefore) this.tokens = totalTokens;
    return isBefore;
  }
}
