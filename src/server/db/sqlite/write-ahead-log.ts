// SQLite would flush its log at each commit, on the event loop. Here the commits of a moment share one flush, off it.
import { type FileHandle, open, stat } from "node:fs/promises";
import { dirname } from "node:path";
import { PaddockError, rootCause, toFailure } from "../../../errors/errors.js";
import { flushNames } from "../../../host/durable.js";
import { Thread } from "../../../host/thread.js";
import { batched } from "../batches.js";
import type { CheckpointCalls } from "./checkpoint-thread.js";
import type { Flusher, SqliteConnection } from "./driver.js";
import { explained, RESTORE } from "./errors.js";

/** For commits that nobody waits for. PostgreSQL's default is the same. */
const LATE_FLUSH_MS = 200;
/** A log that grows by this much is moved into the database. */
const CHECKPOINT_BYTES = 16 << 20;

export class WriteAheadLog implements Flusher {
  private flushing: Promise<void> = Promise.resolve();
  private timer?: NodeJS.Timeout;
  /** After a failed flush the system may have dropped the pages, so a later one would prove nothing. */
  private failure?: PaddockError;
  private thread?: Thread<CheckpointCalls>;
  private checkpointAtBytes = CHECKPOINT_BYTES;
  /** It may hold what a killed server left. */
  private hasChanges = true;
  private isClosed = false;

  private constructor(
    private readonly path: string,
    private readonly inode: bigint,
    private readonly file: FileHandle,
    private readonly alone: SqliteConnection["alone"],
  ) {}

  /** `path` is the real path of a database that `connection` has open. */
  static async open(path: string, { alone }: SqliteConnection): Promise<WriteAheadLog> {
    await flushNames(dirname(path));
    // Closing a file drops the process's locks on it, but SQLite takes none on this one.
    return new WriteAheadLog(path, (await stat(path, { bigint: true })).ino, await open(`${path}-wal`, "r+"), alone);
  }

  requireSound(): void {
    if (this.failure) throw this.failure;
  }

  async settle({ hasChanges, flushesLater }: Parameters<Flusher["settle"]>[0]): Promise<void> {
    this.hasChanges ||= hasChanges;
    if (!flushesLater) {
      if (hasChanges) await this.flush();
      // One that finds its change made already must not be acknowledged before the one that made it.
      else await this.flushing.catch(() => undefined);
    } else if (hasChanges) {
      this.timer ??= setTimeout(() => void this.flush().catch(() => undefined), LATE_FLUSH_MS).unref();
    }
  }

  /** Moves the log into the database and empties it. If a reader is in the way, that is left to the next call. */
  readonly checkpoint = batched<void, void>(Infinity, async () => {
    if (!this.hasChanges || this.isClosed) return [];
    // Most of it is done beside the requests.
    await this.inThread("PASSIVE");
    await this.alone(async () => {
      if (!(await this.inThread("TRUNCATE"))) return;
      [this.hasChanges, this.checkpointAtBytes] = [false, CHECKPOINT_BYTES];
    });
    return [];
  });

  /** Call it before the connection is closed. */
  async close(): Promise<void> {
    this.isClosed = true;
    await this.checkpoint();
    await this.flush().catch(() => undefined);
    await Promise.all([this.file.close(), this.thread?.close()]);
  }

  private flush(): Promise<void> {
    clearTimeout(this.timer);
    this.timer = undefined;
    return (this.flushing = this.flushTogether());
  }

  private readonly flushTogether = batched<void, void>(Infinity, async () => {
    this.requireSound();
    const [{ size, nlink }, database] = await Promise.all([
      this.file.stat(),
      stat(this.path, { bigint: true }).catch(() => undefined),
      this.file.datasync(),
    ]).catch((error: unknown) => {
      this.fail(`could not be flushed (${rootCause(error)})`, "Check its disk, then start the server again");
    });
    if (nlink === 0 || database?.ino !== this.inode) {
      this.fail(
        "or its log was deleted, moved or replaced while in use",
        `Stop the server. ${RESTORE}, or put it back`,
      );
    }
    if (size > this.checkpointAtBytes) {
      this.checkpointAtBytes = size + CHECKPOINT_BYTES;
      // The next sweep reports a failure.
      this.checkpoint().catch(() => undefined);
    }
    return [];
  });

  private fail(problem: string, remedy: string): never {
    const message = `${this.path} ${problem}, so nothing more is stored. ${remedy}.`;
    throw (this.failure = new PaddockError("storage_unavailable", message));
  }

  private async inThread(mode: "PASSIVE" | "TRUNCATE"): Promise<boolean> {
    // Another file at that path must not be given this one's pages.
    if (mode === "PASSIVE") await this.flush();
    if (!this.thread || this.thread.call.$closed) this.thread = new Thread("server/db/sqlite/checkpoint-thread");
    const outcome = await this.thread.call.checkpoint(this.path, mode);
    if ("isDone" in outcome) return outcome.isDone;
    throw PaddockError.from(toFailure(explained(Object.assign(new Error(), outcome.error), this.path)));
  }
}
