import { PaddockError } from "../errors.js";

export function unsupported(message: string): PaddockError {
  return new PaddockError("unsupported_model", message);
}

export function corrupt(problem: string): PaddockError {
  return new PaddockError("corrupt_model", `${problem}. Save or upload the model again, then resubmit it.`);
}
