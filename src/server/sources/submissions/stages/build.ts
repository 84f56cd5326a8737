import { describeMeasured, expectedBytes } from "../../../../checkpoint/quantization.js";
import { buildStatuses, measuredOf, summaryOf } from "../../../tasks/artifacts.js";
import { readLog } from "../../../tasks/log.js";
import { artifactsUsedBy, type Model, settleRecipe } from "../../../models/models.js";
import type { Recipe } from "../../../models/recipe.js";
import { modelOf, type Outcome, type StageContext } from "../stage.js";

/** The recipe with the type that "auto" chose; undefined if it left nothing to choose. */
async function measuredRecipe({ db, log }: StageContext, model: Model): Promise<Recipe | undefined> {
  const recipe = model.kind === "basic" ? model.members[0]?.recipe : undefined;
  if (!recipe?.generator.artifact) return undefined;
  const measured = await measuredOf(db, recipe.generator.artifact);
  if (!measured) return undefined;
  const { quantization } = measured;
  const weightBytes = expectedBytes(await summaryOf(db, recipe.generator.artifact), quantization);
  await log("INFO", `Chose ${describeMeasured(measured)}`);
  return { ...recipe, generator: { ...recipe.generator, quantization, weightBytes, measured } };
}

/** Waits for the recipe's builds, which other submissions may share, and copies what they log. */
export async function build(context: StageContext): Promise<Outcome> {
  const { db, log, submission } = context;
  const model = await modelOf(context);
  const keys = artifactsUsedBy(model);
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
  const recipe = await measuredRecipe(context, model);
  return { kind: "done", findings, commit: recipe && ((transaction) => settleRecipe(transaction, model.name, recipe)) };
}
