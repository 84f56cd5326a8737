import { DAY_MS } from "../../input/time.js";
import type { LogLevel } from "../../protocol/job.js";
import { clockOf, SLACK_MS } from "../db/clock.js";
import { type Database, type StageName, TASK_KINDS, type TaskKind } from "../db/schema.js";

const KEPT_MS = 7 * DAY_MS;

export interface LogLine {
  id: number;
  createdAt: number;
  level: LogLevel;
  stage: StageName | null;
  entry: string;
}

export async function appendLog(
  db: Database,
  kind: TaskKind,
  subject: string,
  { level, stage, entry }: Pick<LogLine, "level" | "entry"> & Partial<Pick<LogLine, "stage">>,
): Promise<void> {
  // A submission's lines are shown with their times, and never expire.
  const created_at = kind === "submission" ? Date.now() : clockOf(db).latest();
  await db
    .insertInto("task_logs")
    .values({ kind, subject, level, stage, entry: entry.replace(/\s*[\r\n]\s*/g, " "), created_at })
    .execute();
}

/** Oldest first. A page's `after` is a number of lines. */
export function readLog(
  db: Database,
  kind: TaskKind,
  subjects: readonly string[],
  page?: { after: number; limit: number },
): Promise<LogLine[]> {
  const lines = db
    .selectFrom("task_logs")
    .select(["id", "created_at as createdAt", "level", "stage", "entry"])
    .where("kind", "=", kind)
    .where("subject", "in", subjects)
    .orderBy("id");
  return (page ? lines.limit(page.limit).offset(page.after) : lines).execute();
}

/** A submission's log is kept for good, and holds a copy of its builds' lines. */
export async function eraseOldLogs(db: Database): Promise<void> {
  const kinds = TASK_KINDS.filter((kind) => kind !== "submission");
  const now = clockOf(db).latest();
  const postdated = db
    .updateTable("task_logs")
    .where("kind", "in", kinds)
    .where("created_at", ">", now + SLACK_MS);
  await postdated.set({ created_at: now }).execute();
  await db
    .deleteFrom("task_logs")
    .where("kind", "in", kinds)
    .where("created_at", "<", clockOf(db).earliest() - KEPT_MS)
    .where("subject", "not in", db.selectFrom("tasks").select("subject"))
    .execute();
}
