import type { BlobFolder } from "../../../blobs/folder.js";
import type { HubAccess } from "../../../hub/repository.js";
import type { LogLevel } from "../../../protocol/job.js";
import type { Database } from "../../db/schema.js";
import type { Model } from "../../models/model.js";
import type { Models } from "../../models/models.js";
import type { WorkerClient } from "../../runtime/client.js";
import type { Runtime, WorkerSpec } from "../../runtime/runtime.js";
import type { TaskOutcome } from "../../tasks/outcome.js";
import type { StageFindings, Submission } from "./record.js";

export interface StageServices {
  db: Database;
  blobs: BlobFolder;
  hub: HubAccess;
  models: Models;
  runtime: Runtime;
  workers: WorkerClient;
}

export interface StageContext extends StageServices {
  submission: Submission;
  /** The submitter's. Only the first stage has it, and hands it to the builds. */
  hubToken: string | null;
  /** Writes to this submission's log, and to no other. */
  log: (level: LogLevel, entry: string) => Promise<void>;
  signal: AbortSignal;
}

export type Outcome = TaskOutcome & { findings?: StageFindings };

/** A stage can run twice. What it throws counts as "retry", which gives up at once on bad input. */
export type Stage = (context: StageContext) => Promise<Outcome>;

export function logWorkerState({ log, runtime }: StageContext, level: LogLevel, worker: WorkerSpec): Promise<void> {
  return log(level, `The worker for ${worker.label} is ${runtime.describe(worker.key)}`);
}

/** For the stages after inspect, which adds it. */
export async function stagedModel({ models, submission }: StageContext): Promise<Model> {
  const model = await models.get(submission.id);
  if (!model) throw new Error(`${submission.id} has no revision`);
  return model;
}
