import { writeSync } from "node:fs";
import { Worker } from "node:worker_threads";
import { PaddockError } from "../../errors/errors.js";
import { LIMITS } from "../../input/limits.js";
import { isTurnRequest, type TurnRequest } from "../../protocol/turns.js";
import type { Failed, WorkerStart } from "../../protocol/worker.js";
import { Doorbell } from "./doorbell.js";
import {
  type EngineLoaded,
  type EngineStart,
  type FromEngine,
  ringsDoorbell,
  type EngineRequest,
  type EngineEvent,
  type ToEngine,
} from "./engine-messages.js";

/** The main thread's side of the engine thread. */
export class EngineClient {
  private readonly listeners = new Map<number, (event: EngineEvent) => void>();
  private nextId = 0;

  private readonly doorbell = new Doorbell();
  private readonly thread: Worker;
  /** Turns are passed before this too, for the tuning. */
  readonly loaded: Promise<Exclude<EngineLoaded, Failed>>;

  constructor(start: WorkerStart, onTurnRequest: (request: TurnRequest) => void) {
    const workerData: EngineStart = { ...start, doorbell: this.doorbell.memory };
    this.thread = new Worker(new URL("./engine-thread.js", import.meta.url), { workerData });
    this.loaded = new Promise((resolve, reject) => {
      this.thread.on("message", (message: FromEngine) => {
        if (message.type === "events") for (const { id, event } of message.events) this.listeners.get(id)?.(event);
        else if (isTurnRequest(message)) onTurnRequest(message);
        else if (message.type === "failed") reject(PaddockError.from(message.failure));
        else resolve(message);
      });
    });
    // The engine's state is unknown now. The runtime reports this output, and starts a new worker.
    this.thread.on("error", (error) => {
      writeSync(2, `${error.stack}\n`);
      process.exit(1);
    });
  }

  post(message: ToEngine): void {
    if (ringsDoorbell(message)) this.doorbell.ring();
    this.thread.postMessage(message);
  }

  requireRoom(): void {
    if (this.listeners.size < LIMITS.workerRequests) return;
    throw new PaddockError(
      "overloaded",
      `The model already has ${LIMITS.workerRequests} requests running or waiting. Try again shortly.`,
    );
  }

  /** Returns a function that must be called when the task is over or no longer wanted. */
  run(task: EngineRequest, listener: (event: EngineEvent) => void): () => void {
    const id = this.nextId++;
    this.listeners.set(id, listener);
    this.post({ type: "run", id, task });
    return () => {
      this.listeners.delete(id);
      this.post({ type: "cancel", id });
    };
  }
}
