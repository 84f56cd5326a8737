import { mostUrgent, type Priority, type LockOrder, type LockRequest } from "../../../protocol/compute-lock.js";

/** A process that is stuck, or in a very long batch, loses the lock after this long. Sharing is slow, but it is not stuck. */
const RECALL_TIMEOUT_MS = 10_000;
/** After this long, a process counts as a request for one slice. A busy server thus still checks and builds, slowly. */
const PATIENCE_MS: Partial<Record<Priority, number>> = { check: 300, background: 1000 };

export interface LockUser {
  send(order: LockOrder): void;
}

interface Wait {
  priority: Priority;
  overdue: boolean;
  patience?: NodeJS.Timeout;
}

const rankOf = ({ priority, overdue }: Wait): Priority => (overdue ? "request" : priority);

/**
 * Lets one process compute at a time: the most urgent, and of equals the one that has waited longest. ggml's threads
 * spin while they wait for each other, so two processes that share the cores are far slower than two that alternate.
 */
export class ComputeLock {
  private holder?: { user: LockUser; knownRival?: Priority; recall?: NodeJS.Timeout };
  private readonly waiting = new Map<LockUser, Wait>();

  hear(user: LockUser, { type, priority }: LockRequest): void {
    if (type === "lock_released") this.forget(user);
    // A request from the holder has crossed its grant.
    if (priority && user !== this.holder?.user) this.enqueue(user, priority);
    this.advance();
  }

  /** The user is gone. */
  leave(user: LockUser): void {
    this.hear(user, { type: "lock_released" });
  }

  private enqueue(user: LockUser, priority: Priority): void {
    this.forget(user);
    const wait: Wait = { priority, overdue: false };
    const becomeOverdue = (): void => {
      wait.overdue = true;
      this.advance();
    };
    if (priority in PATIENCE_MS) wait.patience = setTimeout(becomeOverdue, PATIENCE_MS[priority]).unref();
    this.waiting.set(user, wait);
  }

  private forget(user: LockUser): void {
    clearTimeout(this.waiting.get(user)?.patience);
    this.waiting.delete(user);
    if (user !== this.holder?.user) return;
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
    if (rival && rival !== holder.knownRival) holder.user.send({ type: "lock_contested", rival });
    holder.knownRival = rival;
    if (rival === "request") holder.recall ??= setTimeout(() => this.leave(holder.user), RECALL_TIMEOUT_MS).unref();
  }

  private grant(): typeof this.holder {
    const first = this.rival();
    const [user, wait] = [...this.waiting].find(([, each]) => rankOf(each) === first) ?? [];
    if (!user || !wait) return undefined;
    this.forget(user);
    const rival = this.rival();
    user.send({ type: "lock_granted", rival, overdue: wait.overdue });
    return (this.holder = { user, knownRival: rival });
  }
}
