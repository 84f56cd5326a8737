import type { Generated, Kysely } from "kysely";
import type { LogLevel } from "../../protocol/job.js";
import type { ArenaTables } from "./arena-schema.js";
import type { EvaluationTables, Queued } from "./evaluation-schema.js";
import type { Leased } from "./leases.js";

interface LeasedRow extends Leased {
  /** Kept only while it is needed. */
  hub_token: string | null;
  failure: string | null;
}

export type SubmissionStatus = "pending" | "deployed" | "inactive" | "failed" | "torndown";
export type StageName = "inspect" | "build" | "deploy" | "check";
export type KeyRole = "admin" | "developer" | "user";

interface Credential {
  id: string;
  hash: string;
  created_at: number;
  revoked_at: number | null;
}

/** The folders that own these tables give the JSON columns their types. */
export interface Tables extends ArenaTables, EvaluationTables {
  submissions: LeasedRow & {
    slug: string;
    /** Until inspection has put it in the recipe. */
    url_key: string | null;
    version: number;
    developer_uid: string;
    status: SubmissionStatus;
    stage: StageName | null;
    stage_started_at: number | null;
    settings: string;
    findings: string;
    retirement: string | null;
    created_at: number;
  };
  submission_logs: {
    id: Generated<number>;
    submission_id: string;
    created_at: number;
    level: LogLevel;
    stage: StageName | null;
    entry: string;
  };
  artifacts: LeasedRow & {
    state: "building" | "ready" | "failed" | "deleting";
    source_key: string;
    inputs: string;
    summary: string;
    progress: string | null;
    bytes: number | null;
    sha256: string | null;
    /** What "auto" chose. */
    measured: string | null;
  };
  build_logs: { id: Generated<number>; artifact_id: string; level: LogLevel; entry: string };
  models: {
    name: string;
    /** The repository or folder, and the shorter name that it also answers to. */
    source: string;
    alias: string;
    state: "starting" | "serving" | "stopped";
    recipe: string;
    created_at: number;
  };
  installs: Omit<Queued<"queued" | "done" | "failed">, "result"> & { request: string; created_at: number };
  /** Changes to the galleries that the server was started with. A URL of null removes one. */
  galleries: { name: string; value: string };
  generated_images: { name: string; base64: string; expires_at: number };
  /** What the servers of a cluster derive their workers' names and tokens from. */
  cluster_secrets: { name: string; value: string };
  uses: { model_name: string; artifact_id: string };
  endpoints: { name: string; arms: string; history: string; retention_days: number | null; created_at: number };
  keys: Credential & { name: string; role: KeyRole; quota: number | null };
  invites: Credential & { models: string | null; expires_at: number };
}

/** A connection or a transaction. */
export type Database = Kysely<Tables>;
