// Builds that no submission asks for: the safety model's, and the models folder's.
import type { BlobFolder } from "../../blobs/folder.js";
import { expectedBytes } from "../../checkpoint/quantization.js";
import type { ModelSummary } from "../../checkpoint/summary.js";
import type { HubAccess } from "../../hub/repository.js";
import type { Source } from "../../hub/source.js";
import type { Database, Tables } from "../db/schema.js";
import type { Runtime } from "../runtime/runtime.js";
import { artifactKey, knownSummary, requestBuild, type WantedArtifact } from "../tasks/artifacts.js";
import { type Auxiliary, setAuxiliary } from "./auxiliary.js";

export interface BuildingServices {
  db: Database;
  blobs: BlobFolder;
  hub: HubAccess;
  runtime: Runtime;
}

export async function summarize(
  { db, hub: access, runtime }: BuildingServices,
  source: Source,
  signal: AbortSignal,
): Promise<ModelSummary> {
  return (await knownSummary(db, source)) ?? runtime.runJob("inspect", { source, access }, { signal });
}

export function loadableOf(wanted: WantedArtifact, maxContextTokens: number = Infinity): Auxiliary["model"] {
  const { source, summary, quantization } = wanted;
  return {
    artifact: artifactKey(wanted),
    source: source.name,
    quantization,
    weightBytes: expectedBytes(summary, quantization),
    kvBytesPerToken: summary.kvBytesPerToken,
    stateBytes: summary.stateBytes,
    contextTokens: Math.min(maxContextTokens, summary.contextTokens),
  };
}

/** Starts the build, and keeps its artifact for `purpose`. `first` runs in the same transaction, and may refuse. */
export async function buildFor(
  { db, blobs }: BuildingServices,
  purpose: Tables["auxiliary_models"]["purpose"],
  { wanted, definition }: { wanted: WantedArtifact; definition: Auxiliary },
  first?: (transaction: Database) => Promise<void>,
): Promise<void> {
  await db.transaction().execute(async (transaction) => {
    await first?.(transaction);
    await requestBuild(transaction, blobs, wanted, null);
    await setAuxiliary(transaction, purpose, definition);
  });
}
