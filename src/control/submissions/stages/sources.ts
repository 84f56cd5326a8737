import prettyBytes from "pretty-bytes";
import type { ModelSummary } from "../../../common/checkpoint/plan.js";
import { defaultQuantization, type QuantizationChoice } from "../../../common/checkpoint/quantization.js";
import { requireDiskSpace } from "../../../common/disk.js";
import { PaddockError } from "../../../common/errors.js";
import type { HubAccess } from "../../../common/hub/repository.js";
import { resolveSource, type Source } from "../../../common/hub/source.js";
import { artifactKey, bytesToBuild, isBuilt, knownSummary, type WantedArtifact } from "../../catalog/artifacts.js";
import { both, type Recipe, workersOf } from "../../catalog/recipe.js";
import type { Database } from "../../db/schema.js";
import type { Settings } from "../settings.js";
import type { StageServices } from "../stage.js";
import type { Inspected } from "./recipe-from-settings.js";

export interface SourceContext {
  db: Database;
  /** With the submitter's own token. */
  access: HubAccess;
  signal: AbortSignal;
  /** For a source that no artifact has been made from. */
  summarize: (source: Source) => Promise<ModelSummary>;
}

/** Always asks the hub: an artifact that someone else built proves no access. */
async function inspectSource(
  { db, access, signal, summarize }: SourceContext,
  name: string,
  quantization?: QuantizationChoice | null,
): Promise<WantedArtifact> {
  const source = await resolveSource(name, access, signal);
  const summary = (await knownSummary(db, source)) ?? (await summarize(source));
  return { source, summary, quantization: quantization ?? defaultQuantization(summary.parameters) };
}

/** A blend has no model of its own. A reward model takes the model's type, unless that is left to be measured. */
export async function inspectSources(context: SourceContext, settings: Partial<Settings>): Promise<Partial<Inspected>> {
  const { model_repo: model, reward_repo: rewardModel, quantization } = settings;
  const rewardQuantization = settings.reward_quantization ?? (quantization === "auto" ? undefined : quantization);
  const [generator, reward] = await Promise.all([
    model ? inspectSource(context, model, quantization) : undefined,
    rewardModel ? inspectSource(context, rewardModel, rewardQuantization) : undefined,
  ]);
  return { generator, reward };
}

export async function requireDisk({ db, blobs }: StageServices, artifacts: WantedArtifact[]): Promise<void> {
  let neededBytes = 0;
  for (const wanted of artifacts) {
    if (!(await isBuilt(db, blobs, artifactKey(wanted)))) neededBytes += await bytesToBuild(blobs, wanted);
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
