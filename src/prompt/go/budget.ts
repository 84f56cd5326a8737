import { LIMITS } from "../../input/limits.js";
import { inTime, isTimeout } from "../../input/time-limit.js";
import { ITEM_SIZE, sizeOf, type Value } from "./values.js";

/** All the values that one rendering makes, since it may keep each in a variable. */
const MAX_MADE_CHARS = 8 * LIMITS.templateOutputChars;
/** In characters. Whatever is done with so few ends soon. */
const MAX_UNTIMED_WORK = 30_000;

class NeedsTimer extends Error {}

/** What one rendering has used. */
export class Budget {
  private steps = 0;
  private work = 0;
  private madeChars = 0;

  private constructor(private readonly isTimed: boolean) {}

  /** A timer costs more than a usual rendering, so `render` runs without one first, and again if it turns out to need it. */
  static run<T>(render: (budget: Budget) => T): T {
    try {
      return render(new Budget(false));
    } catch (error) {
      if (!(error instanceof NeedsTimer)) throw error;
    }
    try {
      return inTime(() => render(new Budget(true)), LIMITS.templateRenderMs);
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
