import { parentPort, Worker } from "node:worker_threads";
import { type BirpcReturn, createBirpc } from "birpc";

/** A thread of this process whose program calls `answerCalls`. If it dies, every call fails with the cause. */
export class Thread<Calls extends object> {
  readonly call: BirpcReturn<Calls, object>;
  private readonly worker: Worker;

  /** `program` is a path below src/, with no extension. It is run from dist/, even when a test runs this from src/. */
  constructor(program: string) {
    const worker = (this.worker = new Worker(new URL(`../../dist/${program}.js`, import.meta.url), { execArgv: [] }));
    this.call = createBirpc<Calls, object>(
      {},
      { post: (data) => worker.postMessage(data), on: (take) => void worker.on("message", take), timeout: -1 },
    );
    worker.on("error", (error) => this.call.$close(error)).on("exit", () => this.call.$close());
  }

  async close(): Promise<void> {
    await this.worker.terminate();
  }
}

export function answerCalls(calls: object): void {
  createBirpc(calls, {
    post: (data) => parentPort?.postMessage(data),
    on: (take) => void parentPort?.on("message", take),
  });
}
