import prettyBytes from "pretty-bytes";
import { defaultQuantization, type Quantization } from "../../../common/checkpoint/quantization.js";
import { requireDiskSpace } from "../../../common/disk.js";
import { PaddockError } from "../../../common/errors.js";
import { resolveSource } from "../../../common/hub/source.js";
import {
  artifactKey,
  buildLogsAfter,
  buildStatuses,
  bytesToBuild,
  isBuilt,
  knownSummary,
  requestBuild,
  sourceKey,
  type WantedArtifact,
} from "../../catalog/artifacts.js";
import { addModel, artifactsUsedBy, type Definition, recipesOf } from "../../catalog/models.js";
import { both, type Recipe, workersOf } from "../../catalog/recipe.js";
import { isBlend } from "../record.js";
import type { Settings } from "../settings.js";
import type { Outcome, StageContext } from "../stage.js";
import { blendDefinition, hasPendingMember } from "./inspect-blend.js";
import { recipeFromSettings } from "./recipe-from-settings.js";

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** Always asks the hub, with this submitter's token: an artifact that someone else built proves no access. */
async function inspectSource(
  context: StageContext,
  name: string,
  quantization?: Quantization | null,
): Promise<WantedArtifact> {
  const { db, hub, runtime, signal, submission } = context;
  const access = { ...hub, token: submission.hubToken ?? hub.token };
  const source = await resolveSource(name, access, signal);
  const summary = (await knownSummary(db, source)) ?? (await runtime.runJob("inspect", { source, access }, { signal }));
  return { source, summary, quantization: quantization ?? defaultQuantization(summary.parameters) };
}

async function requireDisk({ db, blobs, log }: StageContext, artifacts: WantedArtifact[]): Promise<void> {
  let neededBytes = 0;
  for (const wanted of artifacts) {
    if (await isBuilt(db, blobs, artifactKey(wanted))) {
      await log("INFO", `Reusing the ${wanted.quantization} build of ${wanted.source.name}`);
    } else neededBytes += await bytesToBuild(blobs, wanted);
  }
  if (neededBytes > 0) await requireDiskSpace(blobs.root, neededBytes);
}

function requireMemory({ blobs, runtime }: StageContext, recipe: Recipe): void {
  const workers = both(workersOf(recipe, blobs));
  const neededBytes = workers.reduce((sum, worker) => sum + worker.memoryBytes, 0);
  if (neededBytes <= runtime.capacityBytes) return;
  throw new PaddockError(
    "out_of_memory",
    `Serving ${workers.map((worker) => worker.label).join(" with ")} needs ${prettyBytes(neededBytes)} of memory, and paddock may ` +
      `use ${prettyBytes(runtime.capacityBytes)} here. Choose a smaller quantization or model, or a larger machine.`,
  );
}

function describeModel({ source, summary, quantization }: WantedArtifact): string[] {
  const commit = source.kind === "hub" ? ` at ${source.commit.slice(0, 7)}` : "";
  const size = `${COMPACT.format(summary.parameters)} parameters, ${prettyBytes(summary.weightBytes[quantization])} as ${quantization}`;
  return [`${source.name}${commit} is a ${summary.architecture}: ${size}`, ...summary.notes];
}

function describeChoices(settings: Settings, { reward, params }: Recipe): string[] {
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
  return notes;
}

/** Refuses what cannot work before any weights move. Then it fixes the recipes, and asks for their builds. */
export async function inspect(context: StageContext): Promise<Outcome> {
  const { db, blobs, log, submission } = context;
  const { settings } = submission;
  if (isBlend(settings) && (await hasPendingMember(context, settings))) return { kind: "wait" };
  const basic = isBlend(settings) ? undefined : settings;
  const [generator, reward] = await Promise.all([
    basic && inspectSource(context, basic.model_repo, basic.quantization),
    settings.reward_repo
      ? inspectSource(context, settings.reward_repo, settings.reward_quantization ?? basic?.quantization)
      : undefined,
  ]);
  const artifacts = [generator, reward].filter((wanted) => wanted !== undefined);
  for (const entry of artifacts.flatMap(describeModel)) await log("INFO", entry);
  const definition: Definition = isBlend(settings)
    ? await blendDefinition(context, settings, reward)
    : recipeFromSettings(settings, { generator: generator as WantedArtifact, reward });
  const recipes = recipesOf(definition);
  await requireDisk(context, artifacts);
  for (const recipe of recipes) {
    requireMemory(context, recipe);
    for (const entry of basic ? describeChoices(basic, recipe) : []) await log("WARNING", entry);
  }

  const keys = artifactsUsedBy(recipes);
  const earlierLines = await buildLogsAfter(db, keys, 0);
  return {
    kind: "done",
    findings: { sourceKey: generator && sourceKey(generator.source), buildLogId: earlierLines.at(-1)?.id ?? 0 },
    async commit(transaction) {
      for (const wanted of artifacts) await requestBuild(transaction, blobs, wanted, submission.hubToken);
      const kept = (await buildStatuses(transaction, keys)).filter(({ state }) => state !== "deleting");
      if (kept.length < keys.length) throw new PaddockError("overloaded", "A member was torn down just now.");
      await addModel(transaction, submission.id, definition, submission.createdAt);
    },
  };
}
