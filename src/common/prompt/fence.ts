import { randomInt } from "node:crypto";
import { isRecord } from "../text.js";
import type { Prompt } from "./conversation.js";

/** Hides the spellings of special tokens in users' text while a template runs, so that they come out as plain text. */
export class Fence {
  /** No user can guess it, and changing its letter case or quoting it leaves it as it is. */
  private readonly secret = String(randomInt(2 ** 46, 2 ** 47));
  private readonly spellings: string[] = [];

  constructor(private readonly pattern: RegExp) {}

  /** A copy of JSON data, without its undefined members. */
  around<T>(data: T): T {
    if (typeof data === "string") {
      return data.replace(this.pattern, (spelling) => `~${this.secret}~${this.spellings.push(spelling) - 1}~`) as T;
    }
    if (Array.isArray(data)) return data.map((item: unknown) => this.around(item)) as T;
    if (!isRecord(data)) return data;
    const members = Object.entries(data).filter(([, value]) => value !== undefined);
    return Object.fromEntries(members.map((member) => this.around(member))) as T;
  }

  split(output: string): Prompt {
    return output
      .split(new RegExp(`~${this.secret}~(\\d+)~`))
      .map((text, index) =>
        index % 2 ? { text: this.spellings[Number(text)] ?? "", inserted: true } : { text, inserted: false },
      );
  }
}
