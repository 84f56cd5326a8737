import prettyBytes from "pretty-bytes";

import { expectedBytes } from "../../../../checkpoint/quantization.js";
import { PaddockError } from "../../../../errors/errors.js";

import {
  artifactKey,
  buildStatuses,
  isBuilt,
  requestBuild,
  sourceKey,
  type WantedArtifact,
} from "../../../tasks/artifacts.js";
import { readLog } from "../../../tasks/log.js";
import { addModel, artifactsUsedBy, type Definition, recipesOf } from "../../../models/models.js";
import type { Recipe } from "../../../models/recipe.js";
import { isBlend } from "../record.js";
import type { Settings } from "../settings.js";
import type { Outcome, StageContext } from "../stage.js";
import { blendDefinition, hasPendingMember } from "./inspect-blend.js";
import { recipeFromSettings } from "./recipe-from-settings.js";
import { inspectSources, requireDisk, requireMemory, type SourceContext } from "./sources.js";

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
  if (!reward && params.early_rejection_tokens) notes.push("early_rejection_tokens does nothing without a reward_repo");
  return notes;
}

/** Refuses what cannot work before any weights move. Then it fixes the recipes, and asks for their builds. */
export async function inspect(context: StageContext): Promise<Outcome> {
  const { db, blobs, hub, log, runtime, signal, submission } = context;
  const { settings } = submission;
  if (isBlend(settings) && (await hasPendingMember(context, settings))) return { kind: "wait" };
  const basic = isBlend(settings) ? undefined : settings;
  const access = { ...hub, token: context.hubToken ?? hub.token };
  const sources: SourceContext = {
    db,
    blobs,
    access,
    signal,
    summarize: (source) => runtime.runJob("inspect", { source, access }, { signal }),
  };
  const { generator, reward } = await inspectSources(sources, settings);
  const artifacts = [generator, reward].filter((wanted) => wanted !== undefined);
  for (const entry of artifacts.flatMap(describeModel)) await log("INFO", entry);
  const definition: Definition = isBlend(settings)
    ? await blendDefinition(context, settings, reward)
    : recipeFromSettings(settings, { generator, reward }, submission.urlKey);

  for (const wanted of artifacts) {
    if (await isBuilt(db, blobs, artifactKey(wanted))) {
      await log("INFO", `Reusing the ${wanted.quantization} build of ${wanted.source.name}`);
    }
  }
  await requireDisk(context, artifacts);
  for (const recipe of recipesOf(definition)) {
    requireMemory(context, recipe);
    for (const entry of basic ? describeChoices(basic, recipe) : []) await log("WARNING", entry);
  }

  const keys = artifactsUsedBy(definition);
  const earlierLines = await readLog(db, "build", keys);
  return {
    kind: "done",
    findings: { sourceKey: generator && sourceKey(generator.source), buildLogId: earlierLines.at(-1)?.id ?? 0 },
    async commit(transaction) {
      for (const wanted of artifacts) await requestBuild(transaction, blobs, wanted, context.hubToken);
      const kept = (await buildStatuses(transaction, keys)).filter(({ state }) => state !== "deleting");
      if (kept.length < keys.length) throw new PaddockError("overloaded", "A member was torn down just now.");
      await addModel(transaction, submission.id, definition, submission.createdAt);
    },
  };
}
