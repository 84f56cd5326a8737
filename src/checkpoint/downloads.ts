import { join } from "node:path";
import { type Download, missingBytes } from "../hub/download.js";
import type { HubAccess } from "../hub/repository.js";
import type { Source } from "../hub/source.js";
import { buildBytes, isUsedAsItIs } from "./quantization.js";
import type { ModelSummary } from "./summary.js";

/** The weights that a build needs from the hub: the source's go into `folder`, and its base's below that. */
export function weightDownloads(
  source: Source,
  { shards, baseShards = [] }: Pick<ModelSummary, "shards" | "baseShards">,
  folder: string,
  access: HubAccess,
): Download[] {
  const own =
    source.kind === "hub"
      ? [{ source, folder, access, files: source.files.filter(({ name }) => shards.includes(name)) }]
      : [];
  return source.base
    ? [...own, ...weightDownloads(source.base, { shards: baseShards }, join(folder, "base"), access)]
    : own;
}

/** The disk space that a build has yet to take. */
export async function bytesToBuild(
  { source, summary, quantization }: { source: Source; summary: ModelSummary; quantization: string },
  folder: string,
  access: HubAccess,
): Promise<{ download: number; total: number }> {
  const missing = await Promise.all(weightDownloads(source, summary, folder, access).map(missingBytes));
  const download = missing.reduce((sum, bytes) => sum + bytes, 0);
  // A download that needs no change is not written again. The user's own file is copied.
  const isLinked = download > 0 && isUsedAsItIs(summary, quantization);
  return { download, total: download + (isLinked ? 0 : buildBytes(summary, quantization)) };
}
