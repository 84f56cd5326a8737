import type { Logger } from "pino";
import type { BlobFolder } from "../../blobs/folder.js";
import type { Invites } from "../accounts/invites.js";
import type { Keys } from "../accounts/keys.js";
import type { Arena } from "../arena/arena.js";
import type { Retirer } from "../arena/retirer.js";
import type { Endpoints } from "../chat/endpoints.js";
import type { Database } from "../db/schema.js";
import type { Evaluations } from "../evaluation/evaluations.js";
import type { SafetyFilter } from "../evaluation/safety-filter.js";
import type { Models } from "../models/models.js";
import type { Names } from "../models/names.js";
import type { WorkerClient } from "../runtime/client.js";
import type { Runtime } from "../runtime/runtime.js";
import type { ModelsFolder } from "../sources/localai/folder/models-folder.js";
import type { Galleries } from "../sources/localai/gallery/galleries.js";
import type { Installs } from "../sources/localai/gallery/installs.js";
import type { Drafts } from "../sources/submissions/drafts.js";
import type { Submissions } from "../sources/submissions/submissions.js";
import type { Trainings } from "../training/trainings.js";
import type { Metrics } from "./metrics.js";

/** What the routes work with. */
export interface Services {
  db: Database;
  log: Logger;
  keys: Keys;
  invites: Invites;
  models: Models;
  names: Names;
  folder: ModelsFolder;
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
  /** Does now what the periodic clean-up would. It never rejects. */
  sweep: () => Promise<void>;
  /** Leaves no copy on disk of what has been deleted. */
  scrub: () => Promise<void>;
  /** The start of a link for other people, given the URL that was called. */
  publicUrl: (called: URL) => string;
}
