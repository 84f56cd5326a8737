import { EventEmitter, once } from "node:events";

/** This server's unfinished requests, by the name that they called. */
export class InFlight {
  private readonly requests = new Set<{ name: string }>();
  private readonly events = new EventEmitter().setMaxListeners(0);

  /** Returns a function to call at the request's end. */
  begin(name: string): () => void {
    const request = { name: name.toLowerCase() };
    this.requests.add(request);
    return () => void (this.requests.delete(request) && this.events.emit("end"));
  }

  /** Waits for those that have begun by now, and returns how many outlasted the wait. */
  async drain(name: string, timeoutMs: number): Promise<number> {
    const begun = [...this.requests].filter((request) => request.name === name);
    const left = (): number => begun.filter((request) => this.requests.has(request)).length;
    const signal = AbortSignal.timeout(timeoutMs);
    while (left() > 0 && !signal.aborted) await once(this.events, "end", { signal }).catch(() => undefined);
    return left();
  }
}
