import type { Scope } from "../../protocol/scope.js";
import { FairGate } from "../../fairness/fair-gate.js";

/** Enough for a best-of-8 to start at once. */
const MIN_UNANSWERED = 8;

/**
 * A back end serves in order of arrival, and does not say how many at once. So an account may have only about one wave
 * of calls there that have had no answer yet, and the rest wait here. While the back end has room, the wave grows.
 */
export class Pacer {
  private answering = 0;
  private readonly gate = new FairGate((own) => own < Math.max(MIN_UNANSWERED, this.answering));

  call<Answer>(scope: Scope, signal: AbortSignal, send: () => Promise<Answer>): Promise<Answer> {
    return this.gate.run(scope, signal, send);
  }

  async *stream<Piece>(scope: Scope, signal: AbortSignal, send: () => AsyncIterable<Piece>): AsyncGenerator<Piece> {
    const leave = await this.gate.enter(scope, signal);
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
}
