import { mostUrgent, type Priority, type TurnOrder, type TurnRequest } from "../../../protocol/turns.js";

/** A process that is stuck, or in a very long batch, loses the turn after this long. Sharing is slow, but it is not stuck. */
const RECALL_TIMEOUT_MS = 10_000;
/** After this long, a process counts as a request for one slice. A busy server thus still checks and builds, slowly. */
const PATIENCE_MS: Partial<Record<Priority, number>> = { check: 300, background: 1000 };

export interface Taker {
  send(order: TurnOrder): void;
}

interface Wait {
  priority: Priority;
  overdue: boolean;
  patience?: NodeJS.Timeout;
}

const rankOf = ({ priority, overdue }: Wait): Priority => (overdue ? "request" : priority);

/**
 * Lets one process compute at a time: the most urgent, and of equals the one that has waited longest. ggml's threads
 * spin while they wait for each other, so two processes that share the cores are far slower than two that take turns.
 */
export class ComputeTurns {
  private holder?: { taker: Taker; knownRival?: Priority; recall?: NodeJS.Timeout };
  private readonly waiting = new Map<Taker, Wait>();

  hear(taker: Taker, { type, priority }: TurnRequest): void {
    if (type === "turn_returned") this.forget(taker);
    // A request from the holder has crossed its grant.
    if (priority && taker !== this.holder?.taker) this.enqueue(taker, priority);
    this.advance();
  }

  /** The taker is gone. */
  leave(taker: Taker): void {
    this.hear(taker, { type: "turn_returned" });
  }

  private enqueue(taker: Taker, priority: Priority): void {
    this.forget(taker);
    const wait: Wait = { priority, overdue: false };
    const becomeOverdue = (): void => {
      wait.overdue = true;
      this.advance();
    };
    if (priority in PATIENCE_MS) wait.patience = setTimeout(becomeOverdue, PATIENCE_MS[priority]).unref();
    this.waiting.set(taker, wait);
  }

  private forget(taker: Taker): void {
    clearTimeout(this.waiting.get(taker)?.patience);
    this.waiting.delete(taker);
    if (taker !== this.holder?.taker) return;
    clearTimeout(this.holder.recall);
    this.holder = undefined;
  }

  private rival(): Priority | undefined {
    return mostUrgent([...this.waiting.values()].map(rankOf));
  }

  private advance(): void {
    const holder = this.holder ?? this.grant();
    if (!holder) return;
    const rival = this.rival();
    if (rival && rival !== holder.knownRival) holder.taker.send({ type: "turn_contested", rival });
    holder.knownRival = rival;
    if (rival === "request") holder.recall ??= setTimeout(() => this.leave(holder.taker), RECALL_TIMEOUT_MS).unref();
  }

  private grant(): typeof this.holder {
    const first = this.rival();
    const [taker, wait] = [...this.waiting].find(([, each]) => rankOf(each) === first) ?? [];
    if (!taker || !wait) return undefined;
    this.forget(taker);
    const rival = this.rival();
    taker.send({ type: "turn_granted", rival, overdue: wait.overdue });
    return (this.holder = { taker, knownRival: rival });
  }
}
