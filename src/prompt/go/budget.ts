// What keeps a template from making too much, or running for too long.
import { LIMITS } from "../../input/limits.js";
import { inTime, isTimeout } from "../../input/time.js";
import { Struct, type Value } from "./values.js";

export function requireSize(size: number): number {
  if (size <= LIMITS.templateOutputChars) return size;
  throw new Error(`it makes more than ${LIMITS.templateOutputChars} characters or items`);
}

/** What a value costs beside its text, in characters. */
export const ITEM_SIZE = 8;
const knownSizes = new WeakMap<object, number>();

/** With all that it holds, as often as it holds it: a list of one list twice is small in memory, and not in print. */
export function sizeOf(value: Value): number {
  if (typeof value !== "object" || value === null) return typeof value === "string" ? value.length : 0;
  let size = knownSizes.get(value);
  if (size === undefined) {
    const items =
      value instanceof Struct ? Object.values(value.fields) : Array.isArray(value) ? value : [...value].flat();
    knownSizes.set(value, (size = items.reduce<number>((sum, item) => sum + ITEM_SIZE + sizeOf(item), 0)));
  }
  return size;
}

/** As `text.replace`, but it stops when the replacements grow too large. */
export function replaceEach(text: string, pattern: RegExp, replace: (match: string) => string): string {
  const counted = sizeGuard();
  return text.replace(pattern, (match) => counted(replace(match)));
}

/** Gives each piece back, and throws as soon as they add up to too much. */
export function sizeGuard(): (piece: string) => string {
  let size = 0;
  return (piece) => {
    requireSize((size += piece.length));
    return piece;
  };
}

/** All the values that one rendering makes, since it may keep each in a variable. */
const MAX_MADE_CHARS = 8 * LIMITS.templateOutputChars;
/** In characters. Whatever is done with so few ends soon. */
const MAX_UNTIMED_WORK = 30_000;

class NeedsTimer extends Error {}

/** What one rendering has used. */
export class RenderBudget {
  private steps = 0;
  private work = 0;
  private madeChars = 0;

  private constructor(private readonly isTimed: boolean) {}

  /** A timer costs more than a usual rendering, so `render` runs without one first, and again if it turns out to need it. */
  static run<T>(render: (budget: RenderBudget) => T): T {
    try {
      return render(new RenderBudget(false));
    } catch (error) {
      if (!(error instanceof NeedsTimer)) throw error;
    }
    try {
      return inTime(() => render(new RenderBudget(true)), LIMITS.templateRenderMs);
    } catch (error) {
      throw isTimeout(error) ? new Error(`it takes more than ${LIMITS.templateRenderMs} ms`, { cause: error }) : error;
    }
  }

  step(count: number): void {
    this.steps += count;
    if (this.steps > LIMITS.goTemplateSteps) throw new Error(`it takes more than ${LIMITS.goTemplateSteps} steps`);
    this.spend(count * ITEM_SIZE);
  }

  /** Before the work is done. Infinity is for work that its input's size does not bound. */
  spend(chars: number): void {
    if (!this.isTimed && (this.work += chars) > MAX_UNTIMED_WORK) throw new NeedsTimer();
  }

  /** Counts what is new in a function's result. A list's items are its arguments' own, or are small. */
  made(result: Value, inputChars: number): void {
    const size = sizeOf(result);
    this.spend(size);
    const own = typeof result === "string" ? size : Array.isArray(result) ? result.length * ITEM_SIZE : 0;
    if ((this.madeChars += Math.max(own, size - inputChars)) <= MAX_MADE_CHARS) return;
    throw new Error(`it makes more than ${MAX_MADE_CHARS} characters or items in all`);
  }
}
