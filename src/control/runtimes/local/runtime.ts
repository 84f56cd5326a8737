import { addAbortListener, EventEmitter, once } from "node:events";
import { setTimeout as delay } from "node:timers/promises";
import type { Logger } from "pino";
import prettyBytes from "pretty-bytes";
import { PaddockError } from "../../../common/errors.js";
import type { RunJob, Runtime, WorkerHandle, WorkerSpec, WorkerStatus } from "../runtime.js";
import { programPath } from "./child.js";
import { ComputeTurns } from "./compute-turns.js";
import { CrashHistory } from "./crash-history.js";
import { runLocalJob } from "./job.js";
import { availableMemoryBytes, cpuName, defaultThreads, memoryCapacityBytes } from "./machine.js";
import { WorkerProcess } from "./worker-process.js";

/** How long a request waits for busy workers to give up their memory. */
const MEMORY_WAIT_MS = 60_000;
/** A slow disk reads 100 GB in this time. */
const LOAD_TIMEOUT_MS = 20 * 60_000;
/** A dead worker's connections close a moment before its exit is reported. */
const EXIT_REPORT_MS = 1000;

export interface LocalRuntimeOptions {
  log: Logger;
  threads?: number;
  maxMemoryBytes?: number;
  /** Tests replace these. */
  workerProgram?: string;
  loadTimeoutMs?: number;
  availableBytes?: () => number;
  now?: () => number;
}

function unlessAborted<T>(promise: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const listener = addAbortListener(signal, () => reject(signal.reason as Error));
    void promise.then(resolve, reject).finally(() => listener[Symbol.dispose]());
  });
}

/** Runs workers as child processes: loaded on demand, within this machine's memory, idle ones evicted first. */
export class LocalRuntime implements Runtime {
  readonly capacityBytes: number;
  readonly threads: number;
  readonly device = cpuName();
  readonly runJob: RunJob = (kind, spec, options) => runLocalJob(kind, spec, options, this.turns);
  /** A worker stays here until its process is gone, so its memory stays counted and it gets no twin. */
  private readonly workers = new Map<string, WorkerProcess>();
  private readonly turns = new ComputeTurns();
  private readonly crashes: CrashHistory;
  /** Emits "change" when a worker ends or becomes idle. */
  private readonly changes = new EventEmitter().setMaxListeners(0);
  private closed = false;

  constructor(private readonly options: LocalRuntimeOptions) {
    this.capacityBytes = Math.min(memoryCapacityBytes(), options.maxMemoryBytes ?? Infinity);
    this.threads = options.threads ?? defaultThreads();
    this.crashes = new CrashHistory(options.now ?? Date.now);
  }

  async acquire(spec: WorkerSpec, signal: AbortSignal): Promise<WorkerHandle> {
    const worker = await this.hold(spec, signal);
    let held = true;
    const release = (answered: boolean): void => {
      if (!held) return;
      held = false;
      if (answered) this.crashes.forget(spec.key);
      worker.lastUsedAt = performance.now();
      if (--worker.users > 0) return;
      if (worker.unwanted) void worker.stop();
      this.changes.emit("change");
    };
    try {
      const origin = await unlessAborted(worker.ready, signal);
      const causeOfDeath = (): Promise<string | undefined> =>
        Promise.race([worker.child.ended, delay(EXIT_REPORT_MS, undefined, { ref: false })]);
      return { origin, token: worker.token, release, causeOfDeath };
    } catch (error) {
      release(false);
      throw error;
    }
  }

  isReady(key: string): boolean {
    return this.workers.get(key)?.state === "ready";
  }

  describe(key: string): string {
    const worker = this.workers.get(key);
    if (worker) {
      return `${worker.state}, process ${worker.child.pid}, ${worker.users} requests${worker.child.lastOutput()}`;
    }
    const cause = this.crashes.lastCause(key);
    return cause ? `not running; it last ${cause}` : "not running";
  }

  loaded(): WorkerStatus[] {
    return [...this.workers.values()].map(({ spec, state, users }) => ({
      label: spec.label,
      state,
      requests: users,
      memoryBytes: spec.memoryBytes,
    }));
  }

  async retain(keys: ReadonlySet<string>): Promise<void> {
    const workers = [...this.workers.values()];
    for (const worker of workers) worker.unwanted = !keys.has(worker.spec.key);
    await Promise.all(workers.filter((worker) => worker.unwanted && worker.users === 0).map((worker) => worker.stop()));
  }

  async close(): Promise<void> {
    this.closed = true;
    await Promise.all([...this.workers.values()].map((worker) => worker.stop()));
  }

  private async hold(spec: WorkerSpec, signal: AbortSignal): Promise<WorkerProcess> {
    let patience: AbortSignal | undefined;
    for (;;) {
      signal.throwIfAborted();
      if (this.closed) throw new PaddockError("cancelled", "The server is shutting down.");
      const worker = this.workers.get(spec.key) ?? this.startIfRoom(spec);
      if (worker && worker.state !== "stopping") {
        worker.users++;
        return worker;
      }
      patience ??= AbortSignal.timeout(MEMORY_WAIT_MS);
      await once(this.changes, "change", { signal: AbortSignal.any([signal, patience]) }).catch(() => {
        signal.throwIfAborted();
        throw new PaddockError(
          "overloaded",
          `${spec.label} does not fit in memory beside the models that are busy. Try again shortly.`,
        );
      });
    }
  }

  /** Undefined when room must be made first; that may then be under way. */
  private startIfRoom(spec: WorkerSpec): WorkerProcess | undefined {
    this.crashes.requireHealthy(spec);
    const others = [...this.workers.values()];
    const reserved = (workers: WorkerProcess[]): number =>
      workers.reduce((sum, worker) => sum + worker.spec.memoryBytes, 0);
    // A worker that is loading has yet to take its memory from the system.
    const available =
      (this.options.availableBytes ?? availableMemoryBytes)() -
      reserved(others.filter(({ state }) => state === "loading"));
    const room = Math.min(this.capacityBytes - reserved(others), available);
    if (spec.memoryBytes <= room) return this.start(spec);
    if (spec.memoryBytes > Math.min(this.capacityBytes, room + reserved(others))) {
      throw new PaddockError(
        "out_of_memory",
        `${spec.label} needs ${prettyBytes(spec.memoryBytes)} of memory, and ${prettyBytes(Math.max(0, room + reserved(others)))} ` +
          `can be freed. Close other programs, or submit it with a smaller quantization.`,
      );
    }
    if (others.some(({ state }) => state === "stopping")) return undefined;
    const [idlest] = others.filter(({ users }) => users === 0).sort((a, b) => a.lastUsedAt - b.lastUsedAt);
    if (idlest) {
      this.options.log.info({ evicted: idlest.spec.label, for: spec.label }, "Evicting an idle worker");
      void idlest.stop();
    }
    return undefined;
  }

  private start(spec: WorkerSpec): WorkerProcess {
    const { workerProgram: program = programPath("worker"), loadTimeoutMs = LOAD_TIMEOUT_MS, log } = this.options;
    const worker = new WorkerProcess(spec, { program, loadTimeoutMs, threads: this.threads, turns: this.turns });
    this.workers.set(spec.key, worker);
    void worker.child.ended.then((cause) => {
      this.workers.delete(spec.key);
      if (worker.state !== "stopping") {
        this.crashes.record(spec.key, cause);
        log.warn({ model: spec.label, cause }, "A worker died");
      }
      this.changes.emit("change");
    });
    return worker;
  }
}
