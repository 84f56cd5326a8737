import { type Failure, isTransient, toFailure } from "../../../errors/errors.js";
import type { LogLevel } from "../../../protocol/job.js";
import type { Lease } from "../../db/leases.js";
import { decideRetry } from "../../db/retries.js";
import type { Database, StageName } from "../../db/schema.js";
import {
  appendLog,
  changeStatus,
  findSubmission,
  type Submission,
  type SubmissionChanges,
  updateSubmission,
} from "./record.js";
import type { Outcome, Stage, StageServices } from "./stage.js";

const NEXT_STAGE: Record<StageName, StageName | null> = {
  inspect: "build",
  build: "deploy",
  deploy: "check",
  check: null,
};
const WAIT_MS = 200;

export interface Pipeline {
  services: StageServices;
  stages: Record<StageName, Stage>;
  firstRetryMs: number;
}

type Running = Submission & { stage: StageName; stageStartedAt: number };

async function recordOutcome(db: Database, submission: Running, outcome: Outcome, firstRetryMs: number): Promise<void> {
  const { id, stage } = submission;
  const findings = { ...submission.findings, ...outcome.findings };
  const log = (level: LogLevel, entry: string): Promise<void> => appendLog(db, id, { level, stage, entry });
  const save = (changes: SubmissionChanges): Promise<void> =>
    updateSubmission(db, id, { ...changes, findings: JSON.stringify(findings) });
  const giveUp = async (failure: Failure): Promise<void> => {
    // Later attempts often fail because of the first, unless they found something that no retry can mend.
    const cause = isTransient(failure) ? (submission.failure ?? failure) : failure;
    await save({ failure: JSON.stringify(cause) });
    if (cause.message !== failure.message) await log("WARNING", `The last attempt failed too. ${failure.message}`);
    await log("ERROR", `Pipeline stage ${stage} failed. ${cause.message}`);
    await changeStatus(db, id, "failed", `an error in the ${stage} stage`);
  };

  switch (outcome.kind) {
    case "wait":
      return save({ next_run_at: Date.now() + WAIT_MS });
    case "failed":
      return giveUp(outcome.failure);
    case "retry": {
      const decision = decideRetry(`Pipeline stage ${stage}`, outcome.failure, submission.attempts, firstRetryMs);
      if (!decision.retry) return giveUp(outcome.failure);
      await log("WARNING", decision.entry);
      const failure = JSON.stringify(submission.failure ?? outcome.failure);
      return save({ failure, attempts: decision.attempts, next_run_at: Date.now() + decision.delayMs });
    }
    case "done": {
      await outcome.commit?.(db);
      const seconds = (Date.now() - submission.stageStartedAt) / 1000;
      findings.stageSeconds = { ...findings.stageSeconds, [stage]: seconds };
      await log("INFO", `Pipeline stage ${stage} completed in ${seconds.toFixed(2)}s`);
      const next = NEXT_STAGE[stage];
      // Only the first stage needs the token; it hands it to the builds.
      await save({
        stage: next,
        stage_started_at: null,
        attempts: 0,
        failure: null,
        hub_token: null,
        next_run_at: Date.now(),
      });
      if (!next) await changeStatus(db, id, "deployed", "a passed stress check");
    }
  }
}

/** Runs the leased submission's current stage once, and writes what came of it. */
export async function reconcile({ services, stages, firstRetryMs }: Pipeline, lease: Lease): Promise<void> {
  const { id, signal } = lease;
  const found = await findSubmission(services.db, id);
  if (found?.status !== "pending" || !found.stage) return;
  const submission: Running = { ...found, stage: found.stage, stageStartedAt: found.stageStartedAt ?? Date.now() };
  const { stage } = submission;
  if (found.stageStartedAt === null) {
    await lease.write(async (db) => {
      await updateSubmission(db, id, { stage_started_at: submission.stageStartedAt });
      await appendLog(db, id, { level: "INFO", stage, entry: `Running pipeline stage ${stage}` });
    });
  }

  const record = (outcome: Outcome): Promise<void> =>
    lease.write((db) => recordOutcome(db, submission, outcome, firstRetryMs));
  const log = (level: LogLevel, entry: string): Promise<void> =>
    lease.write((db) => appendLog(db, id, { level, stage, entry }));
  try {
    await record(await stages[stage]({ ...services, submission, log, signal }));
  } catch (error) {
    // If the lease has ended this write fails too, so an attempt that was cut short does not count.
    await record({ kind: "retry", failure: toFailure(error) });
  }
}
