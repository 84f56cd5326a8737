import type { Selectable, UpdateObject } from "kysely";
import { z } from "zod";
import type { Failure } from "../../../errors/errors.js";
import type { Retirement } from "../../arena/pool.js";
import { readStored } from "../../db/json.js";
import { failureSchema } from "../../http/errors.js";
import { eraseUrlKeys, type ModelKind, type ModelState, releaseArtifacts, setModelState } from "../../models/models.js";
import type { Database, StageName, SubmissionStatus, Tables } from "../../db/schema.js";
import { appendLog, type LogLine } from "../../tasks/log.js";
import { cancel, enqueue } from "../../tasks/queue.js";
import type { BlendSettings } from "./blend-settings.js";
import type { Settings } from "./settings.js";
import { timestamp } from "../../../input/time.js";

export type AnySettings = Settings | BlendSettings;

export const isBlend = (settings: AnySettings): settings is BlendSettings => "submissions" in settings;

export const kindOf = (settings: AnySettings): ModelKind =>
  !isBlend(settings) ? "basic" : settings.reward_repo ? "reward_blend" : "blend";

/** What the stages have learnt so far. */
export interface Findings {
  /** Identifies the source's files, to tell later whether a folder has changed. */
  sourceKey?: string;
  /** The last line of the shared build log that has been copied to this submission's. */
  buildLogId?: number;
  stageSeconds?: Partial<Record<StageName, number>>;

  stressCheck?: { requests: number; failed: number; meanSeconds: number; percentiles: Record<string, number> };
}

export interface Submission {
  id: string;
  developer: string;
  status: SubmissionStatus;
  /** The stage that runs while pending, or that failed. */
  stage: StageName | null;
  stageStartedAt: number | null;
  createdAt: number;
  settings: AnySettings;
  findings: Findings;
  failure?: Failure;
  /** Set from when the arena retires it until it is redeployed. */
  retirement?: Retirement;
  urlKey?: string;
}

export function fromRow(row: Selectable<Tables["submissions"]>): Submission {
  return {
    id: row.id,
    developer: row.developer_uid,
    status: row.status,
    stage: row.stage,
    stageStartedAt: row.stage_started_at,
    createdAt: row.created_at,
    settings: JSON.parse(row.settings) as AnySettings,
    findings: JSON.parse(row.findings) as Findings,
    failure: readStored(failureSchema, "submissions.failure", row.id, row.failure),
    retirement: row.retirement ? (JSON.parse(row.retirement) as Retirement) : undefined,
    urlKey: row.url_key ?? undefined,
  };
}

export async function findSubmission(db: Database, id: string): Promise<Submission | undefined> {
  const row = await db.selectFrom("submissions").selectAll().where("id", "=", id).executeTakeFirst();
  return row && fromRow(row);
}

export type SubmissionChanges = UpdateObject<Tables, "submissions">;

export async function updateSubmission(db: Database, id: string, changes: SubmissionChanges): Promise<void> {
  await db.updateTable("submissions").set(changes).where("id", "=", id).execute();
}

const MODEL_STATES: Record<SubmissionStatus, ModelState> = {
  pending: "starting",
  deployed: "serving",
  inactive: "stopped",
  failed: "stopped",
  torndown: "stopped",
};

/**
 * The one place where a status changes. Run it in a transaction: the task, the log and the catalog change with it.
 * A submission that becomes pending starts at its stage, which alone is given `hubToken`.
 */
export async function changeStatus(
  db: Database,
  id: string,
  status: SubmissionStatus,
  reason: string,
  hubToken?: string | null,
): Promise<void> {
  await updateSubmission(db, id, { status, stage_started_at: null, ...(status !== "pending" && { url_key: null }) });
  if (status === "pending") {
    await enqueue(db, "submission", id, { stage: (await findSubmission(db, id))?.stage, hubToken });
  } else await cancel(db, "submission", [id]);
  await setModelState(db, id, MODEL_STATES[status]);
  if (status === "torndown") await releaseArtifacts(db, id);
  if (status === "torndown" || status === "failed") await eraseUrlKeys(db, id);
  await appendLog(db, "submission", id, { level: "INFO", entry: `${id} status is now ${status} due to ${reason}` });
}

export const logEntrySchema = z.object({
  timestamp: z.string(),
  level: z.enum(["INFO", "WARNING", "ERROR"]),
  entry: z.string(),
  line_number: z.number(),
  path: z.string(),
});
export type LogEntry = z.infer<typeof logEntrySchema>;

/** `before` is how many lines came earlier. */
export function logEntries(lines: readonly LogLine[], before: number): LogEntry[] {
  return lines.map(({ createdAt, level, entry, stage }, index) => ({
    timestamp: timestamp(createdAt),
    level,
    entry,
    line_number: before + index + 1,
    path: stage ?? "status",
  }));
}
