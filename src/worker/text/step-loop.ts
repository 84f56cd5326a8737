import type { Priority } from "../../protocol/compute-lock.js";
import type { LockClient } from "../compute-lock.js";
import type { Outbox } from "./outbox.js";

export interface Steppable {
  /** Of the most urgent work; undefined when there is none. */
  readonly priority: Priority | undefined;
  /** `briefly`: someone else is waiting for the step to end. */
  step(briefly: boolean): void;
}

/** Steps while this worker has the lock: once for each pass of the event loop, so messages get in between. */
export class StepLoop {
  private scheduled = false;

  constructor(
    private readonly work: Steppable,
    private readonly lock: LockClient,
    private readonly outbox: Pick<Outbox, "stepped" | "flush">,
  ) {}

  /** Call after anything that may have changed the work or the lock. */
  wake(): void {
    if (this.scheduled) return;
    this.scheduled = true;
    setImmediate(() => {
      this.scheduled = false;
      if (!this.lock.claim(this.work.priority)) return this.outbox.flush();
      const startedAt = performance.now();
      this.work.step(this.lock.contested);
      this.outbox.stepped(performance.now() - startedAt);
      this.wake();
    });
  }
}
