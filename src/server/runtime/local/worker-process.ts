import { randomBytes } from "node:crypto";
import { PaddockError } from "../../../errors/errors.js";
import type { BackendStart } from "../../../protocol/backends.js";
import { isLockRequest, type LockRequest } from "../../../protocol/compute-lock.js";
import type { Loaded, WorkerStart, WorkerStarted } from "../../../protocol/worker.js";
import type { BackendSpec, WorkerSpec } from "../runtime.js";
import { Child, type ChildOptions } from "./child.js";
import type { ComputeLock } from "./compute-lock.js";

export interface Launch {
  program: string;
  options: ChildOptions;
  /** All that it is told, but for its token. */
  start: Omit<WorkerStart, "token"> | Omit<BackendStart<BackendSpec["backend"]>, "token">;
  loadTimeoutMs: number;
  lock: ComputeLock;
}

/** One worker, from its start to its end. */
export class WorkerProcess {
  readonly token = randomBytes(32).toString("hex");
  readonly child: Child<WorkerStarted | LockRequest>;
  /** Resolves with the worker's origin. */
  readonly ready: Promise<string>;
  state: "loading" | "ready" | "stopping" = "loading";
  /** Known once it is ready. */
  loaded?: Loaded;
  users = 0;
  lastUsedAt = performance.now();
  /** When each running request was handed this worker. */
  readonly requests = new Set<{ startedAt: number }>();
  /** Why it was stopped, if its requests should be told. */
  stoppedFor?: string;
  /** No active model needs it, so it stops when its last request ends. */
  unwanted = false;
  isPinned = false;

  constructor(
    readonly spec: WorkerSpec,
    { program, options, start, loadTimeoutMs, lock }: Launch,
  ) {
    this.child = new Child(program, { ...start, token: this.token }, options);
    const started = new Promise<WorkerStarted | undefined>((resolve, reject) => {
      this.listen(lock, resolve).then(() => resolve(undefined), reject);
    });
    this.ready = this.load(started, loadTimeoutMs);
    // Those who wait for `ready` report a failure, and they may all have left.
    this.ready.catch(() => undefined);
  }

  async stop(why?: string): Promise<void> {
    this.stoppedFor ??= why;
    this.state = "stopping";
    await this.child.kill();
  }

  private async listen(lock: ComputeLock, onStarted: (started: WorkerStarted) => void): Promise<void> {
    try {
      for await (const event of this.child.events) {
        if (isLockRequest(event)) lock.hear(this.child, event);
        else onStarted(event);
      }
    } finally {
      lock.leave(this.child);
    }
  }

  private async load(starting: Promise<WorkerStarted | undefined>, timeoutMs: number): Promise<string> {
    let timedOut = false;
    const timer = setTimeout(() => {
      timedOut = true;
      void this.child.kill();
    }, timeoutMs);
    const started = await starting.finally(() => clearTimeout(timer));
    if (started?.type === "ready") {
      if (this.state === "loading") this.state = "ready";
      this.loaded = started.loaded;
      return `http://127.0.0.1:${started.port}`;
    }
    if (started?.type === "failed") {
      await this.stop();
      const { code, message } = started.failure;
      // A back end's own words say why it did not start.
      throw new PaddockError(
        code,
        code === "backend_failed" && this.child.lastOutput()
          ? `${message.slice(0, -1)}${this.child.lastOutput()}`
          : message,
      );
    }
    const ended = await this.child.ended;
    const cause = timedOut
      ? `was still loading after ${timeoutMs / 1000} s${this.child.lastOutput()}`
      : (this.stoppedFor ?? ended);
    throw new PaddockError(
      "worker_failed",
      `The worker for ${this.spec.label} did not become ready: it ${cause}. Try again.`,
    );
  }
}
