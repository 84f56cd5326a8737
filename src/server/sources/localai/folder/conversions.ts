// Checkpoints and repositories that configs name. They become artifacts, as a submission's do.
import { isAbsolute } from "node:path";
import { digestOf } from "../../../../blobs/digest.js";
import type { Database } from "../../../db/schema.js";
import { setUses } from "../../../models/models.js";
import {
  artifactKey,
  isBuilt,
  requestBuild,
  storedArtifact,
  untilBuilt,
  type WantedArtifact,
} from "../../../tasks/artifacts.js";
import { type InspectServices, inspectSource } from "../../../tasks/inspect.js";
import type { ModelsFolder } from "./models-folder.js";
import { pathIn } from "./paths.js";
import type { Sources } from "./weights.js";

const holderOf = (folder: string, sources: Sources): string => `folder:${digestOf(folder)}:${digestOf(sources)}`;

export async function convertedArtifact(db: Database, folder: string, sources: Sources): Promise<string | undefined> {
  const use = await db
    .selectFrom("uses")
    .innerJoin("artifacts", "artifacts.id", "uses.artifact_id")
    .select("id")
    .where("holder", "=", holderOf(folder, sources))
    .where("state", "=", "ready")
    .executeTakeFirst();
  return use?.id;
}

/** A repository stays at the commit that it was first built from, and then needs no network. */
export async function convert(
  services: InspectServices,
  folder: string,
  sources: Sources,
  signal: AbortSignal,
): Promise<WantedArtifact> {
  const { db, blobs } = services;
  const [name, base] = sources;
  const known = isAbsolute(name) ? undefined : await convertedArtifact(db, folder, sources);
  if (known && (await isBuilt(db, blobs, known))) return storedArtifact(db, known);
  const wanted = await inspectSource(services, name, { base, signal });
  const { source, summary } = wanted;
  // An adapter's own config names its base, and a gallery may have written that.
  if (source.base && isAbsolute(source.base.name)) pathIn(folder, source.base.name);
  // An encoder is small, and its vectors are compared with others'.
  if (!summary.storedAs && summary.kvBytesPerToken === 0 && !summary.stateBytes) wanted.quantization = "F16";
  await db.transaction().execute(async (transaction) => {
    await requestBuild(transaction, blobs, wanted, null);
    await setUses(transaction, holderOf(folder, sources), [artifactKey(wanted)]);
  });
  await untilBuilt(db, artifactKey(wanted), signal);
  return wanted;
}

/**
 * Leaves to the collector what was built for this folder and is no longer named in it, but only on evidence. A folder
 * that is missing, unreadable or bare may be a disk that is not mounted, and a typing error must not cost a download.
 */
export async function releaseConversions(
  db: Database,
  folder: ModelsFolder,
  { isJustEmptied = false } = {},
): Promise<void> {
  const entries = await folder.all(0);
  const configs = entries.flatMap((entry) => ("config" in entry ? entry.config : []));
  const isInDoubt = entries.some((entry) => !entry.isLoose && ("isDisabled" in entry || "failure" in entry));
  if (isInDoubt || !(folder.hasFiles || isJustEmptied)) return;
  const named = configs.flatMap(({ sources, reward }) =>
    [sources, reward?.sources].filter((each) => each !== undefined),
  );
  await db
    .deleteFrom("uses")
    .where("holder", "like", `folder:${digestOf(folder.path)}:%`)
    .where(
      "holder",
      "not in",
      named.map((sources) => holderOf(folder.path, sources)),
    )
    .execute();
}
