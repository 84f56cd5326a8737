import type { Addressed, EngineEvent } from "./engine-messages.js";

/** Shorter than anyone notices. Every delivery wakes two other threads, which take a core from the arithmetic. */
const HOLD_MS = 40;

/** Sends the text of fast steps a few steps at a time. A request's first text, and every other event, goes at once. */
export class Outbox {
  private readonly held: Addressed[] = [];
  private readonly started = new Set<number>();
  private isUrgent = false;
  private sentAt = -Infinity;

  constructor(private readonly send: (events: Addressed[]) => void) {}

  add(id: number, event: EngineEvent): void {
    this.held.push({ id, event });
    this.isUrgent ||= event.type !== "text" || !this.started.has(id);
    if (event.type === "text") this.started.add(id);
    // The engine saves the request's state next, which the answer need not wait for.
    if (event.type === "done") this.flush();
  }

  forget(id: number): void {
    this.started.delete(id);
  }

  /** Call after each step. The next is taken to be as long. */
  stepped(stepMs: number): void {
    if (this.isUrgent || performance.now() + stepMs - this.sentAt >= HOLD_MS) this.flush();
  }

  flush(): void {
    if (this.held.length === 0) return;
    this.send(this.held.splice(0));
    this.isUrgent = false;
    this.sentAt = performance.now();
  }
}
