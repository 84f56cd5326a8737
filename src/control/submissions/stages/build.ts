import { buildLogsAfter, buildStatuses } from "../../catalog/artifacts.js";
import { artifactsUsedBy } from "../../catalog/models.js";
import { modelOf, type Outcome, type StageContext } from "../stage.js";

/** Waits for the recipe's builds, which other submissions may share, and copies what they log. */
export async function build(context: StageContext): Promise<Outcome> {
  const { db, log, submission } = context;
  const keys = artifactsUsedBy(await modelOf(context));
  // The states are read first, so that a build that has ended has all its lines copied.
  const builds = await buildStatuses(db, keys);
  let { buildLogId = 0 } = submission.findings;
  for (const { id, level, entry } of await buildLogsAfter(db, keys, buildLogId)) {
    await log(level, entry);
    buildLogId = id;
  }
  const findings = { buildLogId };
  const failure = builds.find(({ state }) => state === "failed")?.failure;
  if (failure) return { kind: "failed", findings, failure };
  return { kind: builds.every(({ state }) => state === "ready") ? "done" : "wait", findings };
}
