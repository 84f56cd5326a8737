// Checkpoints and repositories that configs name. They become artifacts, as a submission's do.
import { isAbsolute } from "node:path";
import { defaultQuantization } from "../../../../checkpoint/quantization.js";
import type { ModelSummary } from "../../../../checkpoint/summary.js";
import { digestOf } from "../../../../blobs/digest.js";
import { resolveSource } from "../../../../hub/resolve.js";
import type { Database } from "../../../db/schema.js";
import { buildStatuses, isBuilt, summaryOf, untilBuilt } from "../../../tasks/artifacts.js";
import { buildFor, type BuildingServices, loadableOf, summarize } from "../../../models/auxiliary-builds.js";
import { auxiliariesOf } from "../../../models/auxiliary.js";
import type { ModelConfig } from "./config.js";
import { pathIn } from "./paths.js";
import type { Sources } from "./weights.js";

export interface Loaded {
  path: string;
  /** Changes when the weights do. */
  version: string;
  summary: ModelSummary;
  quantization: string;
}

const purposeOf = (folder: string, sources: Sources): `folder:${string}` =>
  `folder:${digestOf(folder)}:${digestOf(sources)}`;

export async function wasBuilt(db: Database, folder: string, sources: Sources): Promise<boolean> {
  const [kept] = await auxiliariesOf(db, purposeOf(folder, sources));
  return kept !== undefined && (await buildStatuses(db, [kept.model.artifact]))[0]?.state === "ready";
}

/** A repository stays at the commit that it was first built from, and then needs no network. */
export async function buildWeights(
  services: BuildingServices,
  folder: string,
  sources: Sources,
  signal: AbortSignal,
): Promise<Loaded> {
  const { db, blobs, hub } = services;
  const [[name, base], purpose] = [sources, purposeOf(folder, sources)];
  let model = (await auxiliariesOf(db, purpose))[0]?.model;
  if (!model || isAbsolute(name) || !(await isBuilt(db, blobs, model.artifact))) {
    const source = await resolveSource(name, hub, { base, signal });
    // An adapter's own config names its base, and a gallery may have written that.
    if (source.base && isAbsolute(source.base.name)) pathIn(folder, source.base.name);
    const summary = await summarize(services, source, signal);
    // An encoder is small, and its vectors are compared with others'.
    const quantization =
      summary.storedAs ?? (summary.kvBytesPerToken === 0 && !summary.stateBytes ? "F16" : defaultQuantization(summary));
    const wanted = { source, summary, quantization };
    model = loadableOf(wanted);
    await buildFor(services, purpose, { wanted, definition: { model } });
    await untilBuilt(db, model.artifact, signal);
  }
  const { artifact, quantization } = model;
  const { sha256 } = await db
    .selectFrom("artifacts")
    .select("sha256")
    .where("id", "=", artifact)
    .executeTakeFirstOrThrow();
  await blobs.fetch(artifact, sha256);
  return { path: blobs.path(artifact), version: artifact, summary: await summaryOf(db, artifact), quantization };
}

/** Leaves to the collector what was built for this folder, and is no longer named in it. */
export async function releaseOthers(db: Database, folder: string, configs: readonly ModelConfig[]): Promise<void> {
  const wanted = new Set(configs.flatMap(({ sources }) => (sources ? [purposeOf(folder, sources)] : [])));
  for (const { purpose } of await db.selectFrom("auxiliary_models").select("purpose").execute()) {
    if (!purpose.startsWith(`folder:${digestOf(folder)}:`) || wanted.has(purpose as `folder:${string}`)) continue;
    await db.deleteFrom("auxiliary_models").where("purpose", "=", purpose).execute();
  }
}
