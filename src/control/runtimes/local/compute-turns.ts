import type { TurnOrder } from "../../../common/protocol/worker.js";

/** A worker that is stuck, or in a very long batch, loses the turn after this long. Sharing is slow, but it is not stuck. */
const RECALL_TIMEOUT_MS = 10_000;

interface Taker {
  send(order: TurnOrder): void;
}

/**
 * Lets one worker compute at a time, in the order that they ask. ggml's threads spin while they wait for each other,
 * so two workers that share the cores take several times as long as two that take turns.
 */
export class ComputeTurns {
  private holder?: Taker;
  private readonly waiting = new Set<Taker>();
  private recall?: NodeJS.Timeout;

  want(taker: Taker): void {
    this.waiting.add(taker);
    this.advance();
  }

  /** The taker has returned the turn, or is gone. */
  leave(taker: Taker): void {
    this.waiting.delete(taker);
    if (taker !== this.holder) return;
    clearTimeout(this.recall);
    this.holder = this.recall = undefined;
    this.advance();
  }

  private advance(): void {
    const [next] = this.waiting;
    if (!this.holder && next) {
      this.waiting.delete(next);
      this.holder = next;
      next.send({ type: "turn_granted" });
    }
    const { holder } = this;
    if (!holder || this.recall || this.waiting.size === 0) return;
    holder.send({ type: "turn_recalled" });
    this.recall = setTimeout(() => this.leave(holder), RECALL_TIMEOUT_MS).unref();
  }
}
