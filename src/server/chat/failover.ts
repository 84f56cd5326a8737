import { setMaxListeners } from "node:events";
import { toFailure } from "../../errors/errors.js";

/**
 * Tries each in turn, and throws the first error if none answers. A worker that keeps crashing refuses at once, so a
 * dead one costs next to nothing. What a failed attempt started is cancelled.
 */
export async function firstThatAnswers<Option, Result>(
  options: readonly Option[],
  signal: AbortSignal,
  attempt: (option: Option, signal: AbortSignal) => Promise<Result>,
): Promise<Result> {
  const errors: unknown[] = [];
  for (const option of options) {
    const failed = new AbortController();
    const either = AbortSignal.any([signal, failed.signal]);
    setMaxListeners(0, either);
    try {
      return await attempt(option, either);
    } catch (error) {
      failed.abort();
      if (signal.aborted || toFailure(error).code === "invalid_request") throw error;
      errors.push(error);
    }
  }
  throw errors[0];
}
