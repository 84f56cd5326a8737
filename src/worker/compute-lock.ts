import { EventEmitter, once } from "node:events";
import { setImmediate } from "node:timers/promises";
import { outranks, type Priority, type LockOrder, type LockRequest } from "../protocol/compute-lock.js";

/** Equals compute at least this long before they hand over, so that the handover costs next to nothing. */
const SLICE_MS = 100;

/** One process's side of the compute lock. */
export class LockClient {
  private held?: { since: number; overdue: boolean; rival?: Priority };
  private wanted?: Priority;

  constructor(private readonly request: (request: LockRequest) => void) {}

  /** Another process is waiting, so steps should be short. */
  get contested(): boolean {
    return this.held?.rival !== undefined;
  }

  obey(order: LockOrder): void {
    if (order.type === "lock_granted") {
      this.held = { since: performance.now(), overdue: order.overdue, rival: order.rival };
    } else if (this.held) {
      this.held.rival = order.rival;
    }
  }

  /** Whether the lock is held, and a step of this priority may keep it. */
  allows(priority: Priority): boolean {
    if (!this.held) return false;
    const { rival, overdue, since } = this.held;
    if (!rival || outranks(priority, rival)) return true;
    return (overdue || priority === rival) && performance.now() - since < SLICE_MS;
  }

  /**
   * Call between steps and after each order, with the most urgent work that there is. It asks for the lock or releases
   * it as need be, and is true when a step may run.
   */
  claim(priority: Priority | undefined): boolean {
    if (priority && this.allows(priority)) return true;
    if (this.contested) {
      this.held = undefined;
      this.wanted = priority;
      this.request({ type: "lock_released", priority });
    } else if (priority && priority !== this.wanted) {
      this.wanted = priority;
      this.request({ type: "lock_wanted", priority });
    }
    return false;
  }
}

/** Runs one short step of heavy work, when the machine can spare it. */
export type WithLock = <T>(step: () => T | Promise<T>) => Promise<T>;

/** For work that is written as a sequence of steps, several of which may be in flight. */
export class LockGate {
  private readonly changes = new EventEmitter().setMaxListeners(0);
  private waiting = 0;
  private running = 0;

  constructor(
    private readonly lock: LockClient,
    private readonly priority: Priority,
  ) {}

  readonly obey = (order: LockOrder): void => {
    this.lock.obey(order);
    this.wake();
  };

  private wake(): void {
    if (this.running + this.waiting === 0) this.lock.claim(undefined);
    this.changes.emit("change");
  }

  readonly run: WithLock = async (step) => {
    this.waiting++;
    // Steps that block would otherwise keep orders from being read.
    await setImmediate();
    while (!(this.running > 0 ? this.lock.allows(this.priority) : this.lock.claim(this.priority))) {
      await once(this.changes, "change");
    }
    this.waiting--;
    this.running++;
    try {
      return await step();
    } finally {
      this.running--;
      // Later, so that the caller's next step is already waiting.
      void setImmediate().then(() => this.wake());
    }
  };
}
