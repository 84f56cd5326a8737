import { PaddockError } from "../errors/errors.js";

export function unsupported(message: string): PaddockError {
  return new PaddockError("unsupported_model", message);
}

export function corrupt(problem: string): PaddockError {
  return new PaddockError("corrupt_model", `${problem}. Save or upload the model again, then resubmit it.`);
}

/** A clone without Git LFS has a line of text in place of each large file. */
export function refuseLfsPointer(start: Buffer, file: string, source: string): void {
  if (start.toString("latin1", 0, 8) !== "version ") return;
  throw new PaddockError(
    "corrupt_model",
    `${file} is a Git LFS pointer, not the weights. Run "git lfs pull" in ${source}.`,
  );
}
