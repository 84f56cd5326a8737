import { type Failure, isTransient, toFailure } from "../../errors/errors.js";
import { clockOf } from "../db/clock.js";
import { readStored } from "../db/json.js";
import type { Reserve } from "../db/reserve.js";
import type { Database } from "../db/schema.js";
import { failureSchema } from "../http/errors.js";
import type { Attempt } from "./attempt.js";
import { appendLog } from "./log.js";
import { cancel } from "./queue.js";

const WAIT_MS = 200;
const MAX_ATTEMPTS = 3;
/** An outage of the database, of S3 or of the API server is not the work's fault, and gets some twenty minutes. */
const MAX_OUTAGE_ATTEMPTS = 40;
const MAX_DELAY_MS = 30_000;

export type TaskOutcome = (
  | { kind: "done" }
  /** A running time of the clock. By default, it waits for a moment. Null waits for `resume`. */
  | { kind: "wait"; until?: number | null }
  /** Bad input is never retried, and neither is the last attempt. */
  | { kind: "retry"; failure: Failure }
  | { kind: "failed"; failure: Failure }
) & {
  /** Runs in the transaction that records the outcome, and only while the lease is held. It may enqueue the task again. */
  commit?: (transaction: Database) => Promise<unknown>;
};

export interface TaskHandler {
  /** What the log calls the work, before the name of its stage. */
  title: string;
  /** It can run twice. What it throws counts as "retry". */
  run(attempt: Attempt): Promise<TaskOutcome>;
  /** Tells the subject that its task has failed for good, in the transaction that ends the task. */
  fail(transaction: Database, attempt: Attempt, cause: Failure): Promise<unknown>;
  /** Called once "done" or "failed" is committed. A server that dies first never calls it. */
  after?(subject: string, end: "done" | "failed"): Promise<unknown>;
}

export interface OutcomeOptions {
  firstRetryMs: number;
  reserve?: Pick<Reserve, "spendInBackground">;
}

async function record(
  db: Database,
  attempt: Attempt,
  outcome: TaskOutcome,
  { handler, firstRetryMs }: OutcomeOptions & { handler: TaskHandler },
): Promise<TaskOutcome["kind"]> {
  const { kind, subject, stage } = attempt.task;
  const now = clockOf(db).running();
  const warn = (entry: string): Promise<void> => appendLog(db, kind, subject, { level: "WARNING", stage, entry });
  if (outcome.kind === "done" || outcome.kind === "wait") {
    if (outcome.kind === "done") await cancel(db, kind, [subject]);
    else await attempt.update(db, { due_at: outcome.until === undefined ? now + WAIT_MS : outcome.until });
    await outcome.commit?.(db);
    return outcome.kind;
  }

  await outcome.commit?.(db);
  const { failure } = outcome;
  const first = readStored(failureSchema, "tasks.failure", subject, attempt.task.failure) ?? failure;
  const attempts = attempt.task.attempts + 1;
  const limit = failure.code === "storage_unavailable" ? MAX_OUTAGE_ATTEMPTS : MAX_ATTEMPTS;
  if (outcome.kind === "retry" && isTransient(failure) && attempts < limit) {
    const delayMs = Math.min(MAX_DELAY_MS, firstRetryMs * 3 ** (attempts - 1));
    const work = stage ? `${handler.title} ${stage}` : handler.title;
    await warn(`${work} attempt ${attempts} of ${limit} failed; retrying in ${delayMs / 1000}s. ${failure.message}`);
    await attempt.update(db, { attempts, failure: JSON.stringify(first), due_at: now + delayMs });
    return "retry";
  }
  // Later attempts often fail because of the first, unless they found something that no retry can mend.
  const cause = isTransient(failure) ? first : failure;
  if (cause.message !== failure.message) await warn(`The last attempt failed too. ${failure.message}`);
  await cancel(db, kind, [subject]);
  await handler.fail(db, attempt, cause);
  return "failed";
}

/**
 * Runs the handler, records what came of it, and gives up the lease. An attempt that was cut short records nothing, and
 * so does not count. If nothing can be recorded it throws, and the lease is left to expire rather than retried at once.
 */
export async function runAttempt(handler: TaskHandler, attempt: Attempt, options: OutcomeOptions): Promise<void> {
  function save(outcome: TaskOutcome): Promise<TaskOutcome["kind"]> {
    const write = (): Promise<TaskOutcome["kind"]> =>
      attempt.write((transaction) => record(transaction, attempt, outcome, { ...options, handler }));
    return options.reserve?.spendInBackground(write) ?? write();
  }
  let end: TaskOutcome["kind"] | undefined;
  try {
    end = await save(await handler.run(attempt));
  } catch (error) {
    end = await save({ kind: "retry", failure: toFailure(error) }).catch((unsaved: unknown) => {
      if (!attempt.signal.aborted) throw unsaved;
      return undefined;
    });
  }
  await attempt.release();
  if (end === "done" || end === "failed") await handler.after?.(attempt.subject, end);
}
