import { mkdir, rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { Updateable } from "kysely";
import { toFailure } from "../../errors/errors.js";
import { writeExamples } from "../../examples/example.js";
import { resolveSource } from "../../hub/resolve.js";
import type { JobReport, TrainingReport } from "../../protocol/job.js";
import { learnableExamples } from "../arena/examples.js";
import type { BuildServices } from "../tasks/build.js";
import { urlKeyOf } from "../models/models.js";
import { attemptOf, type Lease } from "../db/leases.js";
import { decideRetry } from "../db/retries.js";
import type { Database, Tables } from "../db/schema.js";
import { insertSubmission } from "../sources/submissions/insert.js";
import type { Settings } from "../sources/submissions/settings.js";
import type { TrainingInfo, TrainingRequest } from "./trainings.js";

function progressOf(report: JobReport): TrainingInfo["progress"] {
  if (report.type === "log") return null;
  if (report.type === "counted") return report.count;
  return { step: report.progress.step, done: report.progress.doneBytes, total: report.progress.totalBytes };
}

/** The reward is served as it was trained: as Q8_0, with the default formatter and the same window. */
function withReward(
  { settings, parent, bestOf }: NonNullable<TrainingRequest["resubmit"]>,
  folder: string,
  windowTokens: number,
): Settings {
  return {
    ...settings,
    model_name: `${(settings.model_name ?? parent).replace(/ \+ learnt reward$/, "").slice(0, 180)} + learnt reward`,
    reward_repo: folder,
    reward_base_repo: undefined,
    reward_formatter: undefined,
    reward_quantization: "Q8_0",
    generation_params: { ...settings.generation_params, best_of: bestOf, reward_max_token_input: windowTokens },
  };
}

/** Runs one attempt at the leased training, and submits what it was for. */
export async function runTraining(
  { db, blobs, runtime, hub, firstRetryMs }: BuildServices,
  lease: Lease,
): Promise<void> {
  const { id, signal } = lease;
  const row = await db.selectFrom("trainings").selectAll().where("id", "=", id).executeTakeFirst();
  if (!row) return;
  const { base, windowTokens, resubmit } = JSON.parse(row.request) as TrainingRequest;
  const update = (transaction: Database, changes: Updateable<Tables["trainings"]>): Promise<unknown> =>
    transaction.updateTable("trainings").set(changes).where("id", "=", id).execute();
  const record = (changes: Updateable<Tables["trainings"]>): Promise<unknown> =>
    lease.write((transaction) => update(transaction, changes));
  const [workFolder, outputFolder] = [blobs.scratchFolder(id), blobs.rewardFolder(id)];
  const [examplesPath, attempt] = [join(workFolder, "examples.jsonl"), attemptOf(row)];

  let reported: Promise<unknown> = Promise.resolve();
  const onReport = (report: JobReport): void => {
    reported = reported.then(() => record({ progress: JSON.stringify(progressOf(report)) })).catch(() => undefined);
  };
  async function train(): Promise<TrainingReport> {
    const source = await resolveSource(base, hub, { signal });
    for (const folder of [workFolder, dirname(outputFolder)]) await mkdir(folder, { recursive: true });
    await rm(outputFolder, { recursive: true, force: true });
    try {
      await writeExamples(examplesPath, await learnableExamples(db));
      const spec = {
        source,
        access: hub,
        examplesPath,
        windowTokens,
        workFolder,
        outputFolder,
        threads: runtime.threads,
      };
      return await runtime.runJob("train", { ...spec, kind: "reward" }, { signal, onReport, attempt });
    } finally {
      // People's chats must not outlive their retention here.
      await rm(examplesPath, { force: true });
      await reported;
    }
  }

  const ended = { next_run_at: null, progress: null, failure: null };
  try {
    await record({ state: "running" });
    const report = await train();
    await lease.write(async (transaction) => {
      const settings = resubmit && withReward(resubmit, outputFolder, report.windowTokens);
      const submission =
        settings &&
        (await insertSubmission(transaction, {
          settings,
          hubToken: null,
          urlKey: await urlKeyOf(transaction, resubmit.parent),
          developer: resubmit.developer,
        }));
      await update(transaction, { ...ended, state: "done", result: JSON.stringify(report), submission_id: submission });
    });
  } catch (error) {
    const failure = toFailure(error);
    const decision = decideRetry("Training", failure, row.attempts, firstRetryMs);
    if (decision.retry) {
      return void (await record({
        attempts: decision.attempts,
        next_run_at: Date.now() + decision.delayMs,
        progress: null,
      }));
    }
    await record({ ...ended, state: "failed", failure: JSON.stringify(failure) });
  }
  await blobs.removeScratch(id);
}
