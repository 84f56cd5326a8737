import { BARE_CALL_START, CALL_START, THOUGHT_END, THOUGHT_START } from "./markers.js";
import type { Reasoning } from "./thought.js";

export type Part =
  | { type: "content" | "reasoning"; text: string }
  | { type: "call"; name: string }
  /** More of the last call's JSON. */
  | { type: "arguments"; text: string };

export interface PartsOptions {
  /** Absent to leave thoughts in the content. */
  reasoning?: Reasoning;
  calls?: { isTagged: boolean; names: readonly string[]; answerName?: string };
}

const HEADER = /^[^{]*\{\s*"name"\s*:\s*("(?:[^"\\]|\\.)*")\s*,\s*"\w+"\s*:\s*(?=\S)/;
/** A name has at most 128 characters. */
const MAX_HEADER_CHARS = 1000;
const MESSAGE_START = /^\{\s*"message"\s*:\s*"/;
/** Up to a string's end, or to an escape that is not whole yet. Half of a surrogate pair waits for the other. */
const STRING_CONTENT = /^(?:[^"\\]|\\(?!u[\da-f]{0,3}$|ud[89ab][\da-f]{2}(?:\\(?:u[\da-f]{0,3})?)?$)[^])*/i;
const ESCAPE = /\\(?:u[\da-fA-F]{4}|["\\/bfnrt])/g;

/** A back end may ignore the grammar, so what JSON forbids stays as it was written. */
const unescaped = (content: string): string => content.replace(ESCAPE, (escape) => JSON.parse(`"${escape}"`) as string);

/** How much of the end of `text` could be the start of `marker`. */
function overlap(text: string, marker: string): number {
  let length = Math.min(text.length, marker.length - 1);
  while (length > 0 && !marker.startsWith(text.slice(-length))) length--;
  return length;
}

type State = "start" | "thought" | "opening" | "prose" | "header" | "arguments" | "answer" | "message" | "between";

/** Sorts a reply into reasoning, content and calls as it comes. How the text is cut into pieces changes nothing. */
export class ReplyParts {
  private state: State;
  private held = "";
  private nextLookChars = 0;
  private parts: Part[] = [];
  private isOver = false;
  private hasThought: boolean;
  private isThoughtEmpty = true;
  private hasCalled = false;
  private json = { depth: 0, isInString: false, isEscaped: false };

  constructor(private readonly options: PartsOptions) {
    this.hasThought = options.reasoning === "open";
    this.state = this.hasThought ? "thought" : options.reasoning ? "start" : "opening";
  }

  push(text: string): Part[] {
    this.held += text;
    if (this.held.length < this.nextLookChars && !this.isOver) return [];
    for (let next; (next = this[this.state]());) this.state = next;
    // Endless white space, or a call that never begins, would otherwise be read again at every token.
    this.nextLookChars = this.held.length > MAX_HEADER_CHARS ? 1.1 * this.held.length : 0;
    return this.parts.splice(0);
  }

  end(): Part[] {
    this.isOver = true;
    return this.push("");
  }

  // Each state takes what it can, and returns the next state, or nothing to wait for more.

  private start(): State | undefined {
    const text = this.held.trimStart();
    if (!text.startsWith(THOUGHT_START)) return THOUGHT_START.startsWith(text) && !this.isOver ? undefined : "opening";
    [this.held, this.hasThought] = [text.slice(THOUGHT_START.length), true];
    return "thought";
  }

  private thought(): State | undefined {
    if (this.isThoughtEmpty) this.held = this.held.trimStart();
    const hasEnded = this.upTo(THOUGHT_END, "reasoning");
    this.isThoughtEmpty &&= this.parts.length === 0;
    return hasEnded ? "opening" : undefined;
  }

  private opening(): State | undefined {
    if (this.hasThought) this.held = this.held.trimStart();
    if (this.held === "") return undefined;
    if (this.options.calls?.isTagged !== false) return "prose";
    if (this.held.startsWith(BARE_CALL_START)) return "header";
    return BARE_CALL_START.startsWith(this.held) && !this.isOver ? undefined : "prose";
  }

  private prose(): State | undefined {
    if (this.options.calls?.isTagged) return this.upTo(CALL_START, "content") ? "header" : undefined;
    this.emit("content", this.held.length);
    return undefined;
  }

  private header(): State | undefined {
    const { isTagged, names, answerName } = this.options.calls as NonNullable<PartsOptions["calls"]>;
    const [header, quoted] = HEADER.exec(this.held.slice(0, MAX_HEADER_CHARS)) ?? [];
    const name = [...names, answerName].find((each) => each && JSON.stringify(each) === quoted);
    if (!header || !name) {
      if (!header && !this.isOver && this.held.length < MAX_HEADER_CHARS) return undefined;
      // A call that was cut off before its arguments is dropped. Other JSON is the model's answer.
      return header || !(isTagged || answerName || this.hasCalled) ? "prose" : undefined;
    }
    this.held = this.held.slice(header.length);
    if (name === answerName) return "answer";
    this.hasCalled = true;
    this.parts.push({ type: "call", name });
    return "arguments";
  }

  private arguments(): State | undefined {
    const { json } = this;
    for (let at = 0; at < this.held.length; at++) {
      const character = this.held[at] as string;
      if (json.isEscaped) json.isEscaped = false;
      else if (character === '"') json.isInString = !json.isInString;
      else if (json.isInString) json.isEscaped = character === "\\";
      else if ("{[".includes(character)) json.depth++;
      else if ("}]".includes(character) && --json.depth <= 0) {
        // Arguments that are no object end at the call's own brace.
        this.emit("arguments", at + 1 + json.depth);
        json.depth = 0;
        return "between";
      }
    }
    this.emit("arguments", this.held.length);
    return undefined;
  }

  private answer(): State | undefined {
    const [start] = MESSAGE_START.exec(this.held) ?? [];
    if (start) this.held = this.held.slice(start.length);
    return start ? "message" : undefined;
  }

  private message(): State | undefined {
    const [content = ""] = STRING_CONTENT.exec(this.held) ?? [];
    if (content) this.parts.push({ type: "content", text: unescaped(content) });
    this.held = this.held.slice(content.length);
    return this.held.startsWith('"') ? "between" : undefined;
  }

  private between(): State | undefined {
    return this.held.includes("{") ? "header" : undefined;
  }

  /** Emits what comes before `marker`, less the space next to it, and says whether the marker has come. */
  private upTo(marker: string, type: "content" | "reasoning"): boolean {
    const at = this.held.indexOf(marker);
    if (at < 0 && this.isOver) this.emit(type, this.held.length);
    else {
      this.emit(type, this.held.slice(0, at < 0 ? this.held.length - overlap(this.held, marker) : at).trimEnd().length);
    }
    if (at >= 0) this.held = this.held.trimStart().slice(marker.length);
    return at >= 0;
  }

  private emit(type: "content" | "reasoning" | "arguments", length: number): void {
    if (length > 0) this.parts.push({ type, text: this.held.slice(0, length) });
    this.held = this.held.slice(length);
  }
}
