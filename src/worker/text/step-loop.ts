import type { Priority } from "../../protocol/turns.js";
import type { Turn } from "../turn.js";
import type { Outbox } from "./outbox.js";

export interface Steppable {
  /** Of the most urgent work; undefined when there is none. */
  readonly priority: Priority | undefined;
  /** `briefly`: someone else is waiting for the step to end. */
  step(briefly: boolean): void;
}

/** Steps while this worker has the turn: once for each pass of the event loop, so messages get in between. */
export class StepLoop {
  private scheduled = false;

  constructor(
    private readonly work: Steppable,
    private readonly turn: Turn,
    private readonly outbox: Pick<Outbox, "stepped" | "flush">,
  ) {}

  /** Call after anything that may have changed the work or the turn. */
  wake(): void {
    if (this.scheduled) return;
    this.scheduled = true;
    setImmediate(() => {
      this.scheduled = false;
      if (!this.turn.claim(this.work.priority)) return this.outbox.flush();
      const startedAt = performance.now();
      this.work.step(this.turn.contested);
      this.outbox.stepped(performance.now() - startedAt);
      this.wake();
    });
  }
}
