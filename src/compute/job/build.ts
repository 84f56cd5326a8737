import { mkdir, rename, rm, stat } from "node:fs/promises";
import { dirname } from "node:path";
import prettyBytes from "pretty-bytes";
import { planConversion } from "../../common/checkpoint/plan.js";
import { buildBytes, type Quantization } from "../../common/checkpoint/quantization.js";
import { findShards } from "../../common/checkpoint/safetensors.js";
import { hashFile } from "../../common/digest.js";
import { requireDiskSpace } from "../../common/disk.js";
import { PaddockError } from "../../common/errors.js";
import { downloadedBytes, downloadFiles } from "../../common/hub/download.js";
import { folderReader, resolveSource, type Source, sourceDigest } from "../../common/hub/source.js";
import type { BuildSpec, BuiltFile, JobReport } from "../../common/protocol/job.js";
import { convert } from "../convert/convert.js";
import { Model } from "../llama/model.js";
import type { InTurn } from "../turn.js";
import { quantizeByEvidence } from "./auto-quantization.js";
import { ProgressMeter } from "./progress-meter.js";

type Report = (report: JobReport) => void;

const info = (entry: string): JobReport => ({ type: "log", level: "INFO", entry });

async function download(source: Source & { kind: "hub" }, spec: BuildSpec, report: Report): Promise<void> {
  const job = { source, folder: spec.downloadFolder, access: spec.access };
  const retrying = (entry: string): void => report({ type: "log", level: "WARNING", entry });
  // The small files come first, because their index says which weights are needed.
  const descriptions = source.files.filter((file) => /\.(json|txt|jinja)$/.test(file.name));
  await downloadFiles({ ...job, files: descriptions }, { received: () => undefined, retrying });

  const { shards } = await findShards(folderReader(source, job.folder));
  const files = source.files.filter((file) => shards.includes(file.name));
  const totalBytes = files.reduce((sum, file) => sum + file.bytes, 0);
  const doneBytes = await downloadedBytes(files, job.folder);
  if (doneBytes < totalBytes) await requireDiskSpace(job.folder, totalBytes - doneBytes);
  const resumed = doneBytes > 0 ? `, of which ${prettyBytes(doneBytes)} is already here` : "";
  report(info(`Downloading ${source.name}: ${prettyBytes(totalBytes)}${resumed}`));
  const meter = new ProgressMeter({ step: "download", doneBytes, totalBytes }, report);
  await downloadFiles({ ...job, files }, { received: (bytes) => meter.add(bytes), retrying });
  const { newBytes, seconds } = meter;
  if (newBytes === 0) return;
  report(
    info(
      `Downloaded and verified ${prettyBytes(newBytes)} in ${seconds.toFixed(2)}s (${prettyBytes(newBytes / seconds)}/s)`,
    ),
  );
}

async function requireUnchanged({ source, access }: BuildSpec): Promise<void> {
  if (source.kind === "hub" || sourceDigest(await resolveSource(source.name, access)) === sourceDigest(source)) return;
  throw new PaddockError(
    "corrupt_model",
    `The files in ${source.name} changed after it was submitted. Submit it again.`,
  );
}

/** Downloads, converts and test-loads one model. It can run again after being killed at any point. */
export async function build(spec: BuildSpec, report: Report, inTurn: InTurn): Promise<BuiltFile> {
  const { source, quantization, outputPath, threads } = spec;
  const [partialPath, trialsFolder] = [`${outputPath}.partial`, `${outputPath}.trials`];
  await mkdir(dirname(outputPath), { recursive: true });
  for (const leftover of [partialPath, trialsFolder]) await rm(leftover, { recursive: true, force: true });
  if (source.kind === "hub") await download(source, spec, report);
  await requireUnchanged(spec);

  const folder = source.kind === "hub" ? spec.downloadFolder : source.name;
  const plan = await planConversion(folderReader(source, folder));
  if (quantization === "auto" && plan.summary.kind !== "language") {
    throw new PaddockError(
      "invalid_request",
      `"auto" compares next-token probabilities, and ${source.name} is a reward model. Choose a type such as Q8_0.`,
    );
  }
  await requireDiskSpace(dirname(outputPath), buildBytes(plan.summary, quantization));
  async function convertTo(type: Quantization, path: string): Promise<void> {
    const meter = new ProgressMeter(
      { step: "convert", doneBytes: 0, totalBytes: plan.summary.weightBytes[type] },
      report,
    );
    await convert({
      plan,
      folder,
      quantization: type,
      threads,
      inTurn,
      outputPath: path,
      onWritten: (bytes) => meter.add(bytes),
    });
    await requireUnchanged(spec);
    Model.testLoad(path);
    const size = prettyBytes((await stat(path)).size);
    report(info(`Converted ${source.name} to ${type}: ${size} in ${meter.seconds.toFixed(2)}s`));
  }
  try {
    const log = (entry: string): void => report(info(entry));
    const measured =
      quantization === "auto"
        ? await quantizeByEvidence({ threads, inTurn, convertTo, log, trialsFolder, outputPath: partialPath })
        : void (await convertTo(quantization, partialPath));
    const built = { bytes: (await stat(partialPath)).size, sha256: await hashFile(partialPath), measured };
    await rename(partialPath, outputPath);
    return built;
  } finally {
    await rm(partialPath, { force: true });
  }
}
