import { mkdir, rm, stat } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import prettyBytes from "pretty-bytes";
import { buildBytes, describeMeasured } from "../../checkpoint/quantization.js";
import { conflict } from "../../errors/errors.js";
import { requireDiskSpace } from "../../host/disk.js";
import { sourceDigest } from "../../hub/source.js";
import { runLocalJob } from "../../server/runtime/local/child.js";
import { defaultThreads } from "../../server/runtime/local/machine.js";
import { baseOption, inspectSource, SOURCE_HELP, type SourceChoices } from "../model-name.js";
import { command, quantOption, threadsOption } from "../options.js";
import { printNote, printResult, withProgress } from "../terminal.js";

interface ConvertOptions extends SourceChoices {
  out: string;
  force?: boolean;
  threads?: number;
  json?: boolean;
}

async function convert(typed: string, options: ConvertOptions): Promise<void> {
  const outputPath = resolve(options.out);
  const existing = await stat(outputPath).catch(() => undefined);
  if (existing && !(existing.isFile() && options.force)) {
    throw conflict(`${outputPath} exists. Give --out another file name${existing.isFile() ? ", or add --force" : ""}.`);
  }

  const { source, access, summary, quantization } = await inspectSource(typed, options);
  await mkdir(dirname(outputPath), { recursive: true });
  await requireDiskSpace(dirname(outputPath), buildBytes(summary, quantization));
  for (const note of summary.notes) printNote(note);

  // Named after the files, and kept on failure, so that running the command again resumes the same download.
  const downloadFolder = `${outputPath}.download-${sourceDigest(source).slice(0, 8)}`;
  const threads = options.threads ?? defaultThreads();
  const spec = { source, access, quantization, outputPath, downloadFolder, withoutChecksum: !options.json, threads };
  const { measured, ...built } = await withProgress(({ report }) => runLocalJob("build", spec, { onReport: report }));
  await rm(downloadFolder, { recursive: true, force: true });
  const result = {
    path: outputPath,
    quantization: measured?.quantization ?? quantization,
    quantization_kl: measured && { divergence: measured.klDivergence, limit: measured.klLimit },
    architecture: summary.architecture,
    parameters: summary.parameters,
    ...built,
  };
  const type = measured ? describeMeasured(measured) : quantization;
  printResult(options, result, `Wrote ${outputPath} (${type}, ${prettyBytes(built.bytes)})`);
}

export const convertCommand = command(
  "convert",
  "convert a model to a GGUF file; needs no server",
  "paddock convert HuggingFaceTB/SmolLM2-135M-Instruct --out smollm2.gguf --quant Q4_K_M",
)
  .argument("<source>", SOURCE_HELP)
  .requiredOption("--out <file>", "the file to write")
  .addOption(baseOption())
  .addOption(quantOption())
  .option("--force", "replace the file if it exists")
  .addOption(threadsOption("one for each core"))
  .option("--json", "print only JSON on stdout")
  .action(convert);
