/** Lets the engine thread notice, inside a blocking call, that a message waits for it. */
export class Doorbell {
  private readonly unanswered: Int32Array;

  /** Both threads must use the same memory. */
  constructor(readonly memory: SharedArrayBuffer = new SharedArrayBuffer(4)) {
    this.unanswered = new Int32Array(memory);
  }

  /** Before the message is posted. */
  ring(): void {
    Atomics.add(this.unanswered, 0, 1);
  }

  answer(): void {
    Atomics.sub(this.unanswered, 0, 1);
  }

  readonly isRinging = (): boolean => Atomics.load(this.unanswered, 0) > 0;
}
