import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { PaddockError, toFailure } from "../../../errors/errors.js";
import { workersUsedBy } from "../../models/model.js";
import type { WorkerClient } from "../../runtime/client.js";
import { FolderModels, type FolderServices } from "./folder/folder-models.js";
import type { GrpcTargets } from "./folder/grpc.js";
import { ModelsFolder } from "./folder/models-folder.js";
import { Galleries, type Gallery } from "./gallery/galleries.js";
import { isInstalled } from "./gallery/install.js";
import { Installs } from "./gallery/installs.js";
import type { Apply } from "./gallery/plan.js";

const POLL_MS = 100;

export interface FolderOptions {
  /** By default, one inside the data folder. */
  modelsPath?: string;
  configFile?: string;
  contextTokens?: number;
  grpcTargets?: GrpcTargets;
  galleries?: Gallery[];
  /** Installed at the start, unless they already are. */
  installs?: Apply[];
  /** Loaded after that. */
  load?: string[];
}

interface OpenFolder {
  folder: ModelsFolder;
  folderModels: FolderModels;
  galleries: Galleries;
  installs: Installs;
  /** Carries out `installs` and `load`. */
  prepare(workers: WorkerClient): Promise<void>;
  whyNotReady(): string | undefined;
  close(): void;
}

/** Puts the models folder, its galleries and their jobs together. */
export function openFolder(services: Omit<FolderServices, "folder">, options: FolderOptions): OpenFolder {
  const { db, blobs, hub, log } = services;
  const { modelsPath = join(blobs.root, "models"), configFile, grpcTargets } = options;
  const folder = new ModelsFolder({ path: modelsPath, configFile, grpcTargets }, log);
  const folderModels = new FolderModels({ ...services, folder, contextTokens: options.contextTokens });
  const parts = { folder, folderModels, galleries: new Galleries({ db, hub, given: options.galleries ?? [] }) };
  const installs = new Installs(db, folder);
  const closed = new AbortController();
  const { signal } = closed;
  let reason = options.installs?.length || options.load?.length ? "the models folder is being prepared" : undefined;

  async function prepare(workers: WorkerClient): Promise<void> {
    await folder.all();
    for (const apply of options.installs ?? []) {
      if (await isInstalled(folder, apply)) continue;
      const id = await installs.start({ apply });
      for (let job; (job = await installs.require(id)).state !== "done"; await delay(POLL_MS, undefined, { signal })) {
        if (job.failure) {
          throw new PaddockError(job.failure.code, `A model to preload was not installed. ${job.failure.message}`);
        }
      }
    }
    for (const name of options.load ?? []) {
      const model = await folderModels.find(name, signal);
      if (!model) {
        const message = `LOAD_TO_MEMORY names ${name}, which is not in the models folder. Correct it.`;
        throw new PaddockError("model_not_found", message);
      }
      await workers.load(workersUsedBy(model), signal);
    }
    reason = undefined;
  }

  return {
    ...parts,
    installs,
    prepare: (workers) =>
      prepare(workers).catch((error: unknown) => {
        reason = `preloading failed (${toFailure(error).code})`;
        throw error;
      }),
    whyNotReady: () => reason,
    close() {
      closed.abort();
      folderModels.close();
    },
  };
}
