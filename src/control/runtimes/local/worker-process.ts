import { randomBytes } from "node:crypto";
import { PaddockError } from "../../../common/errors.js";
import { isTurnRequest, type TurnRequest } from "../../../common/protocol/turns.js";
import type { WorkerStart, WorkerStarted } from "../../../common/protocol/worker.js";
import type { WorkerSpec } from "../runtime.js";
import { Child } from "./child.js";
import type { ComputeTurns } from "./compute-turns.js";

/** One worker, from its start to its end. */
export class WorkerProcess {
  readonly token = randomBytes(32).toString("hex");
  readonly child: Child<WorkerStarted | TurnRequest>;
  /** Resolves with the worker's origin. */
  readonly ready: Promise<string>;
  state: "loading" | "ready" | "stopping" = "loading";
  users = 0;
  lastUsedAt = performance.now();
  /** No active model needs it, so it stops when its last request ends. */
  unwanted = false;

  constructor(
    readonly spec: WorkerSpec,
    launch: { program: string; threads: number; loadTimeoutMs: number; turns: ComputeTurns },
  ) {
    const start: WorkerStart = {
      ...spec.options,
      threads: launch.threads,
      modelPath: spec.modelPath,
      token: this.token,
    };
    this.child = new Child(launch.program, start);
    this.ready = this.load(launch.loadTimeoutMs);
    // Those who wait for `ready` report a failure, and they may all have left.
    this.ready.then(() => this.takeTurns(launch.turns)).catch(() => undefined);
  }

  async stop(): Promise<void> {
    this.state = "stopping";
    await this.child.kill();
  }

  private async takeTurns(turns: ComputeTurns): Promise<void> {
    try {
      for await (const event of this.child.events) if (isTurnRequest(event)) turns.hear(this.child, event);
    } finally {
      turns.leave(this.child);
    }
  }

  private async load(timeoutMs: number): Promise<string> {
    let timedOut = false;
    const timer = setTimeout(() => {
      timedOut = true;
      void this.child.kill();
    }, timeoutMs);
    const first = await this.child.events.next().finally(() => clearTimeout(timer));
    const started = first.done ? undefined : first.value;
    if (started?.type === "ready") {
      if (this.state === "loading") this.state = "ready";
      return `http://127.0.0.1:${started.port}`;
    }
    if (started?.type === "failed") {
      await this.stop();
      throw PaddockError.from(started.failure);
    }
    const ended = await this.child.ended;
    const cause = timedOut ? `was still loading after ${timeoutMs / 1000} s${this.child.lastOutput()}` : ended;
    throw new PaddockError(
      "worker_failed",
      `The worker for ${this.spec.label} did not become ready: it ${cause}. Try again.`,
    );
  }
}
