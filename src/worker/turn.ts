import { EventEmitter, once } from "node:events";
import { setImmediate } from "node:timers/promises";
import { outranks, type Priority, type TurnOrder, type TurnRequest } from "../protocol/turns.js";

/** Equals compute at least this long before they hand over, so that the handover costs next to nothing. */
const SLICE_MS = 100;

/** One process's side of taking turns to compute. */
export class Turn {
  private held?: { since: number; overdue: boolean; rival?: Priority };
  private wanted?: Priority;

  constructor(private readonly request: (request: TurnRequest) => void) {}

  /** Another process is waiting, so steps should be short. */
  get contested(): boolean {
    return this.held?.rival !== undefined;
  }

  obey(order: TurnOrder): void {
    if (order.type === "turn_granted") {
      this.held = { since: performance.now(), overdue: order.overdue, rival: order.rival };
    } else if (this.held) {
      this.held.rival = order.rival;
    }
  }

  /** Whether the turn is held, and a step of this priority may keep it. */
  allows(priority: Priority): boolean {
    if (!this.held) return false;
    const { rival, overdue, since } = this.held;
    if (!rival || outranks(priority, rival)) return true;
    return (overdue || priority === rival) && performance.now() - since < SLICE_MS;
  }

  /**
   * Call between steps and after each order, with the most urgent work that there is. It asks for the turn or returns
   * it as need be, and is true when a step may run.
   */
  claim(priority: Priority | undefined): boolean {
    if (priority && this.allows(priority)) return true;
    if (this.contested) {
      this.held = undefined;
      this.wanted = priority;
      this.request({ type: "turn_returned", priority });
    } else if (priority && priority !== this.wanted) {
      this.wanted = priority;
      this.request({ type: "turn_wanted", priority });
    }
    return false;
  }
}

/** Runs one short step of heavy work, when the machine can spare it. */
export type InTurn = <T>(step: () => T | Promise<T>) => Promise<T>;

/** For work that is written as a sequence of steps, several of which may be in flight. */
export class TurnGate {
  private readonly changes = new EventEmitter().setMaxListeners(0);
  private waiting = 0;
  private running = 0;

  constructor(
    private readonly turn: Turn,
    private readonly priority: Priority,
  ) {}

  readonly obey = (order: TurnOrder): void => {
    this.turn.obey(order);
    this.wake();
  };

  private wake(): void {
    if (this.running + this.waiting === 0) this.turn.claim(undefined);
    this.changes.emit("change");
  }

  readonly run: InTurn = async (step) => {
    this.waiting++;
    // Steps that block would otherwise keep orders from being read.
    await setImmediate();
    while (!(this.running > 0 ? this.turn.allows(this.priority) : this.turn.claim(this.priority))) {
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
