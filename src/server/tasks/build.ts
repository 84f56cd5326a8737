import { join } from "node:path";
import type { Updateable } from "kysely";
import type { BlobFolder } from "../../blobs/folder.js";
import { bytesToBuild } from "../../checkpoint/downloads.js";
import type { HubAccess } from "../../hub/repository.js";
import type { JobReport } from "../../protocol/job.js";
import type { Database, Tables } from "../db/schema.js";
import type { Runtime } from "../runtime/runtime.js";
import { inputsIn, summaryOf } from "./artifacts.js";
import type { Attempt } from "./attempt.js";
import type { TaskHandler, TaskOutcome } from "./outcome.js";

export interface BuildServices {
  db: Database;
  blobs: BlobFolder;
  runtime: Runtime;
  hub: HubAccess;
}

const updateArtifact = (db: Database, id: string, changes: Updateable<Tables["artifacts"]>): Promise<unknown> =>
  db.updateTable("artifacts").set(changes).where("id", "=", id).execute();

async function build({ db, blobs, runtime, hub }: BuildServices, attempt: Attempt): Promise<TaskOutcome> {
  const { subject: id, signal } = attempt;
  const row = await db.selectFrom("artifacts").selectAll().where("id", "=", id).executeTakeFirstOrThrow();
  let logged = Promise.resolve();
  const onReport = (report: JobReport): void => {
    // A line that cannot be stored, as on a full disk, must not hide the job's own error.
    if (report.type === "log") {
      logged = logged.then(() => attempt.log(report.level, report.entry)).catch(() => undefined);
    } else if (report.type !== "counted") attempt.report(report.progress);
  };
  const downloadFolder = blobs.scratchFolder(id);
  const outputPath = join(downloadFolder, "artifact.gguf");
  const access = { ...hub, token: attempt.task.hub_token ?? hub.token };
  const spec = {
    ...inputsIn(row),
    access,
    downloadFolder,
    outputPath,
    mayRefer: true,
    threads: runtime.threads,
  };
  const wanted = { ...spec, summary: await summaryOf(db, id) };
  const { total: diskBytes } = await bytesToBuild(wanted, downloadFolder, access);
  const built = await runtime
    .runJob("build", spec, { signal, onReport, diskBytes, attempt: attempt.name })
    .finally(() => logged);
  if (!blobs.isRemote) await attempt.write(() => blobs.publish(id, outputPath));
  const measured = built.measured ? JSON.stringify(built.measured) : null;
  return {
    kind: "done",
    commit: (transaction) => updateArtifact(transaction, id, { ...built, measured, state: "ready" }),
  };
}

export const buildHandler = (services: BuildServices): TaskHandler => ({
  title: "Build",
  run: (attempt) => build(services, attempt),
  fail: (db, { subject }, cause) => updateArtifact(db, subject, { state: "failed", failure: JSON.stringify(cause) }),
  // The downloads of a failed build are kept for the next one.
  after: async (id, end) => end === "done" && services.blobs.removeScratch(id),
});
