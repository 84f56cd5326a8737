import { join } from "node:path";
import type { Updateable } from "kysely";
import type { BlobFolder } from "../../blobs/folder.js";
import { bytesToBuild } from "../../checkpoint/downloads.js";
import type { ModelSummary } from "../../checkpoint/summary.js";
import { toFailure } from "../../errors/errors.js";
import type { HubAccess } from "../../hub/repository.js";
import type { BuiltFile, JobReport, LogLevel } from "../../protocol/job.js";
import { attemptOf, type Lease } from "../db/leases.js";
import { decideRetry } from "../db/retries.js";
import type { Database, Tables } from "../db/schema.js";
import type { Runtime } from "../runtime/runtime.js";
import type { ArtifactInputs } from "./artifacts.js";

export interface BuildServices {
  db: Database;
  blobs: BlobFolder;
  runtime: Runtime;
  hub: HubAccess;
  firstRetryMs: number;
}

const SETTLED = { next_run_at: null, hub_token: null, progress: null };

/** Runs one attempt at the leased artifact's build, and records how it went. */
export async function runBuild({ db, blobs, runtime, hub, firstRetryMs }: BuildServices, lease: Lease): Promise<void> {
  const { id, signal } = lease;
  const row = await db.selectFrom("artifacts").selectAll().where("id", "=", id).executeTakeFirstOrThrow();
  const record = (
    changes?: Updateable<Tables["artifacts"]>,
    line?: { level: LogLevel; entry: string },
  ): Promise<void> =>
    lease.write(async (transaction) => {
      if (changes) await transaction.updateTable("artifacts").set(changes).where("id", "=", id).execute();
      if (line) {
        await transaction
          .insertInto("build_logs")
          .values({ artifact_id: id, level: line.level, entry: line.entry })
          .execute();
      }
    });

  let reported = Promise.resolve();
  // A report that cannot be stored, as on a full disk, must not hide the job's own error.
  const onReport = (report: JobReport): void => {
    if (report.type === "counted") return;
    reported = reported
      .then(() =>
        report.type === "log" ? record(undefined, report) : record({ progress: JSON.stringify(report.progress) }),
      )
      .catch(() => undefined);
  };
  const downloadFolder = blobs.scratchFolder(id);
  const outputPath = join(downloadFolder, "artifact.gguf");
  const access = { ...hub, token: row.hub_token ?? hub.token };
  const spec = {
    ...(JSON.parse(row.inputs) as ArtifactInputs),
    access,
    downloadFolder,
    outputPath,
    mayRefer: true,
    threads: runtime.threads,
  };

  let built: BuiltFile;
  try {
    const wanted = { ...spec, summary: JSON.parse(row.summary) as ModelSummary };
    const { total: diskBytes } = await bytesToBuild(wanted, downloadFolder, access);
    built = await runtime
      .runJob("build", spec, { signal, onReport, diskBytes, attempt: attemptOf(row) })
      .finally(() => reported);
    if (!blobs.isRemote) await lease.write(() => blobs.publish(id, outputPath));
  } catch (error) {
    const failure = toFailure(error);
    const decision = decideRetry("Build", failure, row.attempts, firstRetryMs);
    if (!decision.retry) return record({ ...SETTLED, state: "failed", failure: JSON.stringify(failure) });
    const changes = { attempts: decision.attempts, next_run_at: Date.now() + decision.delayMs, progress: null };
    return record(changes, { level: "WARNING", entry: decision.entry });
  }
  await record({
    ...SETTLED,
    ...built,
    measured: built.measured ? JSON.stringify(built.measured) : null,
    state: "ready",
  });
  await blobs.removeScratch(id);
}
