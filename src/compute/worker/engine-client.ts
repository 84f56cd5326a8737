import { once } from "node:events";
import { writeSync } from "node:fs";
import { Worker } from "node:worker_threads";
import { PaddockError } from "../../common/errors.js";
import type { TurnRequest } from "../../common/protocol/turns.js";
import type { WorkerStart } from "../../common/protocol/worker.js";
import { Doorbell } from "./doorbell.js";
import {
  type EngineLoaded,
  type EngineStart,
  type FromEngine,
  ringsDoorbell,
  type Task,
  type TaskEvent,
  type ToEngine,
} from "./engine-messages.js";

/** Running and waiting together. Past this, a caller is better served by a quick refusal than by the wait. */
const MAX_TASKS = 128;

/** The main thread's side of the engine thread. */
export class EngineClient {
  private readonly listeners = new Map<number, (event: TaskEvent) => void>();
  private nextId = 0;

  private constructor(
    private readonly thread: Worker,
    private readonly doorbell: Doorbell,
    readonly modelPointer: bigint,
    onTurnRequest: (request: TurnRequest) => void,
  ) {
    thread.on("message", (message: FromEngine) =>
      "id" in message ? this.listeners.get(message.id)?.(message.event) : onTurnRequest(message),
    );
    // The engine's state is unknown now. The runtime reports this output, and starts a new worker.
    thread.on("error", (error) => {
      writeSync(2, `${error.stack}\n`);
      process.exit(1);
    });
  }

  static async start(start: WorkerStart, onTurnRequest: (request: TurnRequest) => void): Promise<EngineClient> {
    const doorbell = new Doorbell();
    const workerData: EngineStart = { ...start, doorbell: doorbell.memory };
    const thread = new Worker(new URL("./engine-thread.js", import.meta.url), { workerData });
    const [loaded] = (await once(thread, "message")) as [EngineLoaded];
    if (loaded.type === "failed") throw PaddockError.from(loaded.failure);
    return new EngineClient(thread, doorbell, loaded.model, onTurnRequest);
  }

  post(message: ToEngine): void {
    if (ringsDoorbell(message)) this.doorbell.ring();
    this.thread.postMessage(message);
  }

  requireRoom(): void {
    if (this.listeners.size < MAX_TASKS) return;
    throw new PaddockError(
      "overloaded",
      `The model already has ${MAX_TASKS} requests running or waiting. Try again shortly.`,
    );
  }

  /** Returns a function that must be called when the task is over or no longer wanted. */
  run(task: Task, listener: (event: TaskEvent) => void): () => void {
    const id = this.nextId++;
    this.listeners.set(id, listener);
    this.post({ type: "run", id, task });
    return () => {
      this.listeners.delete(id);
      this.post({ type: "cancel", id });
    };
  }
}
