import type { BlobFolder } from "../../blobs/folder.js";
import type { AccountServices } from "../accounts/routes.js";
import type { ArenaServices } from "../arena/services.js";
import type { Evaluations } from "../evaluation/evaluations.js";
import type { SafetyFilter } from "../evaluation/safety-filter.js";
import type { Models } from "../models/models.js";
import type { Runtime } from "../runtime/runtime.js";
import type { ModelsFolder } from "../sources/localai/folder/models-folder.js";
import type { Galleries } from "../sources/localai/gallery/galleries.js";
import type { Installs } from "../sources/localai/gallery/installs.js";
import type { Drafts } from "../sources/submissions/drafts.js";
import type { Submissions } from "../sources/submissions/submissions.js";
import type { Trainings } from "../training/trainings.js";
import type { ReplyServices } from "./exchange.js";

/** What the routes work with. */
export interface Services extends ReplyServices, ArenaServices, AccountServices {
  models: Models;
  folder: ModelsFolder;
  galleries: Galleries;
  installs: Installs;
  maxUploadBytes: number;
  submissions: Submissions;
  drafts: Drafts;
  blobs: BlobFolder;
  runtime: Runtime;
  evaluations: Evaluations;
  safety: SafetyFilter;
  trainings: Trainings;
}
