import { type Failure, isTransient } from "../../errors/errors.js";

const MAX_ATTEMPTS = 3;
/** An outage of the database, of S3 or of the API server is not the work's fault, and gets some twenty minutes. */
const MAX_OUTAGE_ATTEMPTS = 40;
const MAX_DELAY_MS = 30_000;

export type RetryDecision = { retry: true; attempts: number; delayMs: number; entry: string } | { retry: false };

/** What to do when a leased step fails after `earlierAttempts` failures. Bad input is never retried. */
export function decideRetry(
  step: string,
  failure: Failure,
  earlierAttempts: number,
  firstDelayMs: number,
): RetryDecision {
  const attempts = earlierAttempts + 1;
  const limit = failure.code === "storage_unavailable" ? MAX_OUTAGE_ATTEMPTS : MAX_ATTEMPTS;
  if (!isTransient(failure) || attempts >= limit) return { retry: false };
  const delayMs = Math.min(MAX_DELAY_MS, firstDelayMs * 3 ** earlierAttempts);
  const entry = `${step} attempt ${attempts} of ${limit} failed; retrying in ${delayMs / 1000}s. ${failure.message}`;
  return { retry: true, attempts, delayMs, entry };
}
