import type { Logger } from "pino";
import type { BlobFolder } from "../../common/blobs/folder.js";
import type { Invites } from "../accounts/invites.js";
import type { Keys } from "../accounts/keys.js";
import type { Arena } from "../arena/arena.js";
import type { WorkerClient } from "../backends/worker/client.js";
import type { FolderModels } from "../catalog/folder/folder-models.js";
import type { ModelsFolder } from "../catalog/folder/models-folder.js";
import type { Galleries } from "../catalog/gallery/galleries.js";
import type { Installs } from "../catalog/gallery/installs.js";
import type { Models } from "../catalog/models.js";
import type { LeasedLoop } from "../db/leased-loop.js";
import type { Database } from "../db/schema.js";
import type { Evaluations } from "../evaluation/evaluations.js";
import type { SafetyFilter } from "../evaluation/safety-filter.js";
import type { Runtime } from "../runtimes/runtime.js";
import type { Endpoints } from "../serving/endpoints.js";
import type { Drafts } from "../submissions/drafts.js";
import type { Retirer } from "../submissions/retirer.js";
import type { Submissions } from "../submissions/submissions.js";
import type { Trainings } from "../training/trainings.js";
import type { Metrics } from "./metrics.js";

/** What the routes work with. */
export interface Services {
  db: Database;
  log: Logger;
  keys: Keys;
  invites: Invites;
  models: Models;
  folder: ModelsFolder;
  folderModels: FolderModels;
  galleries: Galleries;
  installs: Installs;
  /** Answers where a client names no model, or one that is not known. */
  defaultModel?: string;
  maxUploadBytes: number;
  metrics: Metrics;
  endpoints: Endpoints;
  submissions: Submissions;
  drafts: Drafts;
  blobs: BlobFolder;
  runtime: Runtime;
  workers: WorkerClient;
  /** Whether idle time goes to conversations' next turns. */
  prepareAhead: boolean;
  arena: Arena;
  evaluations: Evaluations;
  safety: SafetyFilter;
  trainings: Trainings;
  retirer: Retirer;
  battleQueue: Pick<LeasedLoop, "wake">;
  /** Does now what the periodic clean-up would. It never rejects. */
  sweep: () => Promise<void>;
  /** Leaves no copy on disk of what has been deleted. */
  scrub: () => Promise<void>;
  /** The start of a link for other people, given the URL that was called. */
  publicUrl: (called: URL) => string;
}
