import { type Failure, isTransient } from "../../common/errors.js";

const MAX_ATTEMPTS = 3;

export type RetryDecision = { retry: true; attempts: number; delayMs: number; entry: string } | { retry: false };

/** What to do when a leased step fails after `earlierAttempts` failures. Bad input is never retried. */
export function decideRetry(
  step: string,
  failure: Failure,
  earlierAttempts: number,
  firstDelayMs: number,
): RetryDecision {
  const attempts = earlierAttempts + 1;
  if (!isTransient(failure) || attempts >= MAX_ATTEMPTS) return { retry: false };
  const delayMs = firstDelayMs * 3 ** earlierAttempts;
  const entry = `${step} attempt ${attempts} of ${MAX_ATTEMPTS} failed; retrying in ${delayMs / 1000}s. ${failure.message}`;
  return { retry: true, attempts, delayMs, entry };
}
