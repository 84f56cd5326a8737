import type { Selectable, UpdateObject } from "kysely";
import type { Failure } from "../../../errors/errors.js";
import type { LogLevel } from "../../../protocol/job.js";
import type { Retirement } from "../../arena/pool.js";
import { eraseUrlKeys, type ModelKind, type ModelState, releaseArtifacts, setModelState } from "../../models/models.js";
import type { Database, StageName, SubmissionStatus, Tables } from "../../db/schema.js";
import type { BlendSettings } from "./blend-settings.js";
import type { Settings } from "./settings.js";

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
  attempts: number;
  createdAt: number;
  settings: AnySettings;
  findings: Findings;
  failure?: Failure;
  /** Set from when the arena retires it until it is redeployed. */
  retirement?: Retirement;
  hubToken: string | null;
  urlKey?: string;
}

export interface LogLine {
  createdAt: number;
  level: LogLevel;
  stage: StageName | null;
  entry: string;
}

export function fromRow(row: Selectable<Tables["submissions"]>): Submission {
  return {
    id: row.id,
    developer: row.developer_uid,
    status: row.status,
    stage: row.stage,
    stageStartedAt: row.stage_started_at,
    attempts: row.attempts,
    createdAt: row.created_at,
    settings: JSON.parse(row.settings) as AnySettings,
    findings: JSON.parse(row.findings) as Findings,
    failure: row.failure ? (JSON.parse(row.failure) as Failure) : undefined,
    retirement: row.retirement ? (JSON.parse(row.retirement) as Retirement) : undefined,
    hubToken: row.hub_token,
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

export async function appendLog(db: Database, id: string, line: Omit<LogLine, "createdAt">): Promise<void> {
  const entry = line.entry.replace(/\s*[\r\n]\s*/g, " ");
  await db
    .insertInto("submission_logs")
    .values({ ...line, entry, submission_id: id, created_at: Date.now() })
    .execute();
}

export function readLog(db: Database, id: string, page?: { after: number; limit: number }): Promise<LogLine[]> {
  const lines = db
    .selectFrom("submission_logs")
    .select(["created_at as createdAt", "level", "stage", "entry"])
    .where("submission_id", "=", id)
    .orderBy("id");
  return (page ? lines.limit(page.limit).offset(page.after) : lines).execute();
}

const MODEL_STATES: Record<SubmissionStatus, ModelState> = {
  pending: "starting",
  deployed: "serving",
  inactive: "stopped",
  failed: "stopped",
  torndown: "stopped",
};

/** The one place where a status changes. Run it in a transaction: the log and the catalog change with it. */
export async function changeStatus(db: Database, id: string, status: SubmissionStatus, reason: string): Promise<void> {
  const work =
    status === "pending" ? { next_run_at: Date.now() } : { next_run_at: null, hub_token: null, url_key: null };
  await updateSubmission(db, id, { ...work, status, attempts: 0, stage_started_at: null });
  await setModelState(db, id, MODEL_STATES[status]);
  if (status === "torndown") await releaseArtifacts(db, id);
  if (status === "torndown" || status === "failed") await eraseUrlKeys(db, id);
  await appendLog(db, id, { level: "INFO", stage: null, entry: `${id} status is now ${status} due to ${reason}` });
}
