import { describeMeasured, expectedBytes, type MeasuredQuantization } from "../../../../checkpoint/quantization.js";
import { setRevision } from "../../../models/models.js";
import { artifactsOf, type Revision } from "../../../models/revision.js";
import { buildStatuses, measuredOf, storedArtifact } from "../../../tasks/artifacts.js";
import { readLog } from "../../../tasks/log.js";
import { type Outcome, type StageContext, stagedModel } from "../stage.js";

/** The revision with the type that "auto" chose; undefined if it left nothing to choose. */
async function measuredRevision({ db, log }: StageContext, revision: Revision): Promise<Revision | undefined> {
  if ("members" in revision || revision.weights.quantization !== "auto") return undefined;
  const artifact = revision.weights.artifact as string;
  const measured = (await measuredOf(db, artifact)) as MeasuredQuantization;
  const { quantization } = measured;
  const weightBytes = expectedBytes((await storedArtifact(db, artifact)).summary, quantization);
  await log("INFO", `Chose ${describeMeasured(measured)}`);
  return { ...revision, weights: { ...revision.weights, quantization, weightBytes, measured } };
}

/** Waits for the model's builds, which other submissions may share, and copies what they log. */
export async function build(context: StageContext): Promise<Outcome> {
  const { db, log, submission } = context;
  const { id, revision } = await stagedModel(context);
  const keys = artifactsOf(revision);
  // The states are read first, so that a build that has ended has all its lines copied.
  const builds = await buildStatuses(db, keys);
  let { buildLogId = 0 } = submission.findings;
  for (const { id, level, entry } of await readLog(db, "build", keys)) {
    if (id <= buildLogId) continue;
    await log(level, entry);
    buildLogId = id;
  }
  const findings = { buildLogId };
  const failure = builds.find(({ state }) => state === "failed")?.failure;
  if (failure) return { kind: "failed", findings, failure };
  if (!builds.every(({ state }) => state === "ready")) return { kind: "wait", findings };
  const measured = await measuredRevision(context, revision);
  return { kind: "done", findings, commit: measured && ((transaction) => setRevision(transaction, id, measured)) };
}
