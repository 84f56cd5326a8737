import { LRUCache } from "lru-cache";
import type { Scope } from "../../protocol/scope.js";
import { FairGate } from "../../fairness/fair-gate.js";

/** Enough for a best-of-8 to start at once. */
const MIN_UNANSWERED = 8;
/** An account that has called within this time is expected to call again. */
const RECENT_MS = 10 * 60_000;

/**
 * A back end serves in order of arrival, and does not say how many at once. So an account may have only about one wave
 * of calls there that have had no answer yet, and the rest wait here. While the back end has room, the wave grows.
 * While no other account uses the back end, each request has a wave of its own. A server's only account never waits.
 */
export class Pacer {
  private answering = 0;
  private readonly gate = new FairGate((own) => own < Math.max(MIN_UNANSWERED, this.answering));
  private readonly recent = new LRUCache<string, true>({ max: 2, ttl: RECENT_MS });

  async call<Answer>(scope: Scope, signal: AbortSignal, send: () => Promise<Answer>): Promise<Answer> {
    const leave = await this.enter(scope, signal);
    try {
      return await send();
    } finally {
      leave();
    }
  }

  async *stream<Piece>(scope: Scope, signal: AbortSignal, send: () => AsyncIterable<Piece>): AsyncGenerator<Piece> {
    const leave = await this.enter(scope, signal);
    let isAnswering = false;
    try {
      for await (const piece of send()) {
        if (!isAnswering) this.answering++;
        isAnswering = true;
        leave();
        yield piece;
      }
    } finally {
      if (isAnswering) this.answering--;
      leave();
    }
  }

  private async enter(scope: Scope, signal: AbortSignal): Promise<() => void> {
    const { account, call, isOnlyAccount } = scope;
    // paddock's own work has no account. It is always paced, and slows nobody else.
    if (account) this.recent.set(account, true);
    if (isOnlyAccount) return () => undefined;
    const isShared = !account || [...this.recent.keys()].some((other) => other !== account);
    return this.gate.enter(isShared ? scope : { ...scope, account: call }, signal);
  }
}
