import prettyBytes from "pretty-bytes";
import type { BlobFolder } from "../../../../blobs/folder.js";
import { bytesToBuild } from "../../../../checkpoint/downloads.js";
import { canGive, type QuantizationChoice, settleQuantization } from "../../../../checkpoint/quantization.js";
import type { ModelSummary } from "../../../../checkpoint/summary.js";
import { requireDiskSpace } from "../../../../host/disk.js";
import { PaddockError } from "../../../../errors/errors.js";
import type { HubAccess } from "../../../../hub/repository.js";
import { resolveSource } from "../../../../hub/resolve.js";
import type { Source } from "../../../../hub/source.js";
import { artifactKey, isBuilt, knownSummary, type WantedArtifact } from "../../../tasks/artifacts.js";
import { both, type Recipe, workersOf } from "../../../models/recipe.js";
import type { Database } from "../../../db/schema.js";
import type { Settings } from "../settings.js";
import type { StageServices } from "../stage.js";
import type { Inspected } from "./recipe-from-settings.js";

export interface SourceContext {
  db: Database;
  blobs: BlobFolder;
  /** With the submitter's own token. */
  access: HubAccess;
  signal: AbortSignal;
  /** For a source that no artifact has been made from. */
  summarize: (source: Source) => Promise<ModelSummary>;
}

/** Always asks the hub: an artifact that someone else built proves no access. */
async function inspectSource(
  { db, blobs, access, signal, summarize }: SourceContext,
  name: string,
  given: { base?: string | null; quantization?: QuantizationChoice | null; inherited?: QuantizationChoice | null },
): Promise<WantedArtifact> {
  const { base, quantization, inherited } = given;
  await blobs.fetchIfReward(name);
  const source = await resolveSource(name, access, { base, quantization: quantization ?? inherited, signal });
  const summary = (await knownSummary(db, source)) ?? (await summarize(source));
  const choice = quantization ?? (inherited && canGive(summary, inherited) ? inherited : undefined);
  return { source, summary, quantization: settleQuantization(name, summary, choice) };
}

/** A blend has no weights of its own, nor has a model at a URL. A reward model takes the model's type if it can, unless that is left to be measured. */
export async function inspectSources(context: SourceContext, settings: Partial<Settings>): Promise<Partial<Inspected>> {
  const { model_repo: model, reward_repo: rewardModel, quantization } = settings;
  const [generator, reward] = await Promise.all([
    model && !settings.url ? inspectSource(context, model, { base: settings.base_repo, quantization }) : undefined,
    rewardModel
      ? inspectSource(context, rewardModel, {
          base: settings.reward_base_repo,
          quantization: settings.reward_quantization,
          inherited: quantization === "auto" ? undefined : quantization,
        })
      : undefined,
  ]);
  return { generator, reward };
}

export async function requireDisk({ db, blobs, hub }: StageServices, artifacts: WantedArtifact[]): Promise<void> {
  // A Job asks Kubernetes for its own.
  if (blobs.isRemote) return;
  let neededBytes = 0;
  for (const wanted of artifacts) {
    const key = artifactKey(wanted);
    if (!(await isBuilt(db, blobs, key))) {
      neededBytes += (await bytesToBuild(wanted, blobs.scratchFolder(key), hub)).total;
    }
  }
  if (neededBytes > 0) await requireDiskSpace(blobs.root, neededBytes);
}

export function memoryFor({ blobs }: StageServices, recipe: Recipe): number {
  return both(workersOf(recipe, blobs)).reduce((sum, worker) => sum + worker.memoryBytes, 0);
}

export function requireMemory(services: StageServices, recipe: Recipe): void {
  const { blobs, runtime } = services;
  const neededBytes = memoryFor(services, recipe);
  if (neededBytes <= runtime.capacityBytes) return;
  const labels = both(workersOf(recipe, blobs)).map((worker) => worker.label);
  throw new PaddockError(
    "out_of_memory",
    `Serving ${labels.join(" with ")} needs ${prettyBytes(neededBytes)} of memory, and paddock may ` +
      `use ${prettyBytes(runtime.capacityBytes)} here. Choose a smaller quantization or model, or a larger machine.`,
  );
}
