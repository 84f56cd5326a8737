import pLimit from "p-limit";
import type { BlobFolder } from "../../common/blobs/folder.js";
import { HOUR_MS } from "../../common/time.js";
import type { LeasedLoop } from "../db/leased-loop.js";
import { REVOKED } from "../db/leases.js";
import type { Database } from "../db/schema.js";
import type { Runtime } from "../runtimes/runtime.js";
import { auxiliariesOf, auxiliaryWorker } from "./auxiliary.js";
import { type Models, workersUsedBy } from "./models.js";

export interface CollectorServices {
  db: Database;
  blobs: BlobFolder;
  models: Models;
  runtime: Runtime;
  builds: Pick<LeasedLoop, "interrupt">;
}

/** The one place that stops workers and deletes files. It acts on rows alone, so it can run at any time. */
export class Collector {
  private readonly oneAtATime = pLimit(1);

  constructor(private readonly services: CollectorServices) {}

  sweep(): Promise<void> {
    return this.oneAtATime(async () => {
      const { db, blobs, models, runtime } = this.services;
      const wanted = [
        ...(await models.active()).flatMap(workersUsedBy),
        ...(await auxiliariesOf(db, "safety")).map((auxiliary) => auxiliaryWorker(auxiliary, blobs)),
      ];
      await runtime.retain(new Set(wanted.map((worker) => worker.key)));
      await this.deleteUnused();
      await blobs.removeVocabularies(Date.now() - HOUR_MS);
    });
  }

  /** Removes downloads that a server left when it died just after publishing their artifact. */
  async removeLeftovers(): Promise<void> {
    const { db, blobs } = this.services;
    for (const { id } of await db.selectFrom("artifacts").select("id").where("state", "=", "ready").execute()) {
      await blobs.removeScratch(id);
    }
  }

  /** The row is marked first and removed last, so that a crash in between leaves work for the next sweep. */
  private async deleteUnused(): Promise<void> {
    const { db, blobs, builds } = this.services;
    const unused = await db
      .updateTable("artifacts")
      .set({ ...REVOKED, state: "deleting", next_run_at: null, hub_token: null })
      .where("id", "not in", db.selectFrom("uses").select("artifact_id"))
      .where("id", "not in", db.selectFrom("auxiliary_models").select("artifact_id"))
      .returning("id")
      .execute();
    for (const { id } of unused) {
      await builds.interrupt(id);
      await blobs.remove(id);
      await db.deleteFrom("artifacts").where("id", "=", id).execute();
    }
  }
}
