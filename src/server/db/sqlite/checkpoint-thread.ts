// The thread that moves the write-ahead log into the database, since that waits for the disk twice.
import Sqlite from "better-sqlite3";
import { rootCause, systemCode } from "../../../errors/errors.js";
import { answerCalls } from "../../../host/thread.js";

/** `isDone` is false if a reader, such as a backup, was in the way. An error's code would not cross to another thread. */
type Outcome = { isDone: boolean } | { error: { code?: string; message: string } };

/** The first write to an empty log flushes its header, so one that changes nothing is made here. */
function beginLog(sqlite: Sqlite.Database): void {
  try {
    sqlite.pragma("user_version = 0");
  } catch {
    // As on a full disk. The next write does it, or reports the cause.
  }
}

const calls = {
  /** With "TRUNCATE" it also empties the log, and nothing else may write meanwhile. */
  checkpoint(path: string, mode: "PASSIVE" | "TRUNCATE"): Outcome {
    let sqlite: Sqlite.Database | undefined;
    try {
      sqlite = new Sqlite(path, { fileMustExist: true, timeout: 0 });
      for (const pragma of ["synchronous = NORMAL", "checkpoint_fullfsync = ON"]) sqlite.pragma(pragma);
      const isDone = sqlite.pragma(`wal_checkpoint(${mode})`, { simple: true }) === 0;
      if (isDone && mode === "TRUNCATE") beginLog(sqlite);
      return { isDone };
    } catch (error) {
      if (systemCode(error)?.startsWith("SQLITE_BUSY")) return { isDone: false };
      return { error: { code: systemCode(error), message: rootCause(error) } };
    } finally {
      sqlite?.close();
    }
  },
};
export type CheckpointCalls = typeof calls;

answerCalls(calls);
