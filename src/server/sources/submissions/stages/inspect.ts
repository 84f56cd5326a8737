import prettyBytes from "pretty-bytes";
import { expectedBytes } from "../../../../checkpoint/quantization.js";
import { PaddockError } from "../../../../errors/errors.js";
import { setRevision, updateModel } from "../../../models/models.js";
import { artifactsOf, type SingleRevision } from "../../../models/revision.js";
import { urlKeyName } from "../../../models/workers.js";
import {
  artifactKey,
  buildStatuses,
  isBuilt,
  requestBuild,
  sourceKey,
  type WantedArtifact,
} from "../../../tasks/artifacts.js";
import { requireDisk } from "../../../tasks/inspect.js";
import { readLog } from "../../../tasks/log.js";
import { draftOf, memoryFor, requireMemory, urlBackendIn } from "../draft.js";
import { isBlend, listSubmissions } from "../record.js";
import type { SubmissionSettings } from "../settings.js";
import type { Outcome, StageContext } from "../stage.js";

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

function describeModel({ source, summary, quantization }: WantedArtifact): string[] {
  const commit = source.kind === "hub" ? ` at ${source.commit.slice(0, 7)}` : "";
  const form =
    quantization === "auto"
      ? "its quantization to be measured"
      : `${prettyBytes(expectedBytes(summary, quantization))} as ${quantization}`;
  const size = `${COMPACT.format(summary.parameters)} parameters, ${form}`;
  return [`${source.name}${commit} is a ${summary.architecture}: ${size}`, ...summary.notes];
}

function describeChoices(settings: SubmissionSettings, { reward, params }: SingleRevision): string[] {
  const notes: string[] = [];
  if (
    [settings.formatter, settings.reward_formatter].some(
      (choice) => typeof choice === "object" && choice?.truncate_by_message === false,
    )
  ) {
    notes.push("truncate_by_message is false, but paddock always drops history in whole messages");
  }
  if (!reward && params.best_of > 1) {
    notes.push(
      "With no reward_repo, the best of the candidates is the likeliest, which favours dull and repeated text",
    );
  }
  if (!reward && params.early_rejection_tokens) notes.push("early_rejection_tokens does nothing without a reward_repo");
  return notes;
}

/** Refuses what cannot work before any weights move. Then it fixes the revision, and asks for its builds. */
export async function inspect(context: StageContext): Promise<Outcome> {
  const { db, blobs, hub, hubToken, log, runtime, signal, submission } = context;
  const { id, settings, urlKey } = submission;
  const builtOn = isBlend(settings) ? settings.submissions : [settings.parent ?? ""];
  if ((await listSubmissions(db, { ids: builtOn, statuses: ["pending"] })).length > 0) return { kind: "wait" };

  const draft = await draftOf({ ...context, hub: { ...hub, token: hubToken ?? hub.token } }, settings, signal);
  const artifacts = [draft.generator, draft.reward].filter((wanted) => wanted !== undefined);
  for (const entry of artifacts.flatMap(describeModel)) await log("INFO", entry);
  const revision = draft.revise();
  for (const wanted of artifacts) {
    if (await isBuilt(db, blobs, artifactKey(wanted)))
      await log("INFO", `Reusing the ${wanted.quantization} build of ${wanted.source.name}`);
  }
  await requireDisk(context, artifacts);
  requireMemory(memoryFor(context, revision), runtime.capacityBytes);
  if (!isBlend(settings)) {
    for (const entry of describeChoices(settings, revision as SingleRevision)) await log("WARNING", entry);
    if (urlKey) draft.urlKeys[urlKeyName(urlBackendIn(settings))] = urlKey;
  }

  const keys = artifactsOf(revision);
  const earlierLines = await readLog(db, "build", keys);
  return {
    kind: "done",
    findings: {
      sourceKey: draft.generator && sourceKey(draft.generator.source),
      buildLogId: earlierLines.at(-1)?.id ?? 0,
    },
    async commit(transaction) {
      for (const wanted of artifacts) await requestBuild(transaction, blobs, wanted, hubToken);
      const kept = (await buildStatuses(transaction, keys)).filter(({ state }) => state !== "deleting");
      if (kept.length < keys.length) throw new PaddockError("overloaded", "A member was torn down just now.");
      await setRevision(transaction, id, revision);
      await updateModel(transaction, id, { url_keys: JSON.stringify(draft.urlKeys) });
    },
  };
}
