import { clockOf } from "../../db/clock.js";
import { type Database, STAGE_NAMES, type StageName } from "../../db/schema.js";
import type { Attempt } from "../../tasks/attempt.js";
import { appendLog } from "../../tasks/log.js";
import type { TaskHandler, TaskOutcome } from "../../tasks/outcome.js";
import { enqueue } from "../../tasks/queue.js";
import { check } from "./check.js";
import { changeStatus, findSubmission, updateSubmission } from "./record.js";
import { build, deploy, inspect, type Stage, type StageServices } from "./stages.js";

type Stages = Record<StageName, Stage>;
const STAGES: Stages = { inspect, build, deploy, check };

/** Runs the submission's current stage once. */
async function runStage(services: StageServices, stages: Stages, attempt: Attempt): Promise<TaskOutcome> {
  const { subject: id, signal } = attempt;
  const submission = await findSubmission(services.db, id);
  if (!submission?.stage) throw new Error(`${id} has no stage to run`);
  const { stage } = submission;
  const startedAt = submission.stageStartedAt ?? clockOf(services.db).running();
  const inform = (db: Database, entry: string): Promise<void> =>
    appendLog(db, "submission", id, { level: "INFO", stage, entry });
  if (submission.stageStartedAt === null) {
    await attempt.write(async (db) => {
      await updateSubmission(db, id, { stage_started_at: startedAt });
      await inform(db, `Running pipeline stage ${stage}`);
    });
  }

  const [log, outside] = [attempt.log.bind(attempt), attempt.outside.bind(attempt)];
  const outcome = await stages[stage]({
    ...services,
    submission,
    hubToken: attempt.task.hub_token,
    log,
    outside,
    signal,
  });
  const findings = { ...submission.findings, ...outcome.findings };
  async function commit(db: Database): Promise<void> {
    await outcome.commit?.(db);
    if (outcome.kind !== "done") return updateSubmission(db, id, { findings: JSON.stringify(findings) });
    const seconds = Math.max(0, clockOf(db).running() - startedAt) / 1000;
    const next = STAGE_NAMES[STAGE_NAMES.indexOf(stage) + 1] ?? null;
    findings.stageSeconds = { ...findings.stageSeconds, [stage]: seconds };
    await inform(db, `Pipeline stage ${stage} completed in ${seconds.toFixed(2)}s`);
    await updateSubmission(db, id, { stage: next, stage_started_at: null, findings: JSON.stringify(findings) });
    if (next) await enqueue(db, "submission", id, { stage: next });
    else await changeStatus(db, id, "deployed", "a passed stress check");
  }
  return { ...outcome, commit };
}

/** Each stage is a task of its own, with its own attempts. */
export const submissionHandler = (services: StageServices, stages = STAGES): TaskHandler => ({
  title: "Pipeline stage",
  run: (attempt) => runStage(services, stages, attempt),
  async fail(db, { task: { subject: id, stage } }, cause) {
    await updateSubmission(db, id, { failure: JSON.stringify(cause) });
    const entry = `Pipeline stage ${stage} failed. ${cause.message}`;
    await appendLog(db, "submission", id, { level: "ERROR", stage, entry });
    await changeStatus(db, id, "failed", `an error in the ${stage} stage`);
  },
});
