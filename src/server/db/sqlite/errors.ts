import { dirname } from "node:path";
import { PaddockError, rootCause, systemCode, toFailure } from "../../../errors/errors.js";

export const RESTORE = 'Restore a backup into a new folder with "paddock restore"';

const PROBLEMS: [code: RegExp, problem: string, remedy: (path: string) => string][] = [
  [/^SQLITE_NOTADB/, "is not a SQLite database", () => RESTORE],
  [/^SQLITE_CORRUPT/, "is damaged", () => `${RESTORE}, or save what is left with the .recover command of sqlite3`],
  [/^SQLITE_(BUSY|PROTOCOL)/, "is locked by another program", () => "Close that program, and try again"],
  [
    /^(SQLITE_(READONLY|CANTOPEN|PERM)|EACCES|EPERM|EROFS)/,
    "cannot be opened for writing",
    (path) => `Let this user write to it and to ${dirname(path)}, on a disk that is not mounted read-only`,
  ],
  [/^(SQLITE_IOERR|EIO)/, "could not be read or written", () => "Check its disk, then start the server again"],
];

/** A fault of the file at `path` becomes an error that names it and the remedy. Any other is returned as it is. */
export function explained(error: unknown, path: string): unknown {
  const [, problem, remedy] = PROBLEMS.find(([code]) => code.test(systemCode(error) ?? "")) ?? [];
  if (!remedy || toFailure(error).code !== "internal") return error;
  return new PaddockError("storage_unavailable", `${path} ${problem} (${rootCause(error)}). ${remedy(path)}.`);
}
