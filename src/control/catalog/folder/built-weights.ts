// Checkpoints and repositories that configs name. They become artifacts, as a submission's do.
import { isAbsolute } from "node:path";
import type { BlobFolder } from "../../../common/blobs/folder.js";
import { defaultQuantization, expectedBytes } from "../../../common/checkpoint/quantization.js";
import type { ModelSummary } from "../../../common/checkpoint/summary.js";
import { digestOf } from "../../../common/digest.js";
import type { HubAccess } from "../../../common/hub/repository.js";
import { resolveSource } from "../../../common/hub/resolve.js";
import type { LeasedLoop } from "../../db/leased-loop.js";
import type { Database } from "../../db/schema.js";
import type { Runtime } from "../../runtimes/runtime.js";
import {
  artifactKey,
  buildStatuses,
  isBuilt,
  knownSummary,
  requestBuild,
  summaryOf,
  untilBuilt,
} from "../artifacts.js";
import { auxiliariesOf, setAuxiliary } from "../auxiliary.js";
import type { ModelConfig } from "./config.js";
import type { Sources } from "./weights.js";

export interface BuildingServices {
  db: Database;
  blobs: BlobFolder;
  hub: HubAccess;
  runtime: Runtime;
  builds: Pick<LeasedLoop, "wake">;
}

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
  { db, blobs, builds, hub: access, runtime }: BuildingServices,
  folder: string,
  sources: Sources,
  signal: AbortSignal,
): Promise<Loaded> {
  const [[name, base], purpose] = [sources, purposeOf(folder, sources)];
  let model = (await auxiliariesOf(db, purpose))[0]?.model;
  if (!model || isAbsolute(name) || !(await isBuilt(db, blobs, model.artifact))) {
    const source = await resolveSource(name, access, { base, signal });
    const summary =
      (await knownSummary(db, source)) ?? (await runtime.runJob("inspect", { source, access }, { signal }));
    // An encoder is small, and its vectors are compared with others'.
    const quantization =
      summary.storedAs ?? (summary.kvBytesPerToken === 0 && !summary.stateBytes ? "F16" : defaultQuantization(summary));
    const wanted = { source, summary, quantization };
    const { kvBytesPerToken, contextTokens } = summary;
    const weightBytes = expectedBytes(summary, quantization);
    const kept = (model = {
      artifact: artifactKey(wanted),
      source: name,
      quantization,
      weightBytes,
      kvBytesPerToken,
      contextTokens,
    });
    await db.transaction().execute(async (transaction) => {
      await requestBuild(transaction, blobs, wanted, null);
      await setAuxiliary(transaction, purpose, { model: kept });
    });
    builds.wake();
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
