import { z } from "zod";
import { type QuantizationChoice, quantizationChoiceSchema, settleQuantization } from "../checkpoint/quantization.js";
import type { ModelSummary } from "../checkpoint/summary.js";
import { invalid } from "../errors/errors.js";
import { isSourceName } from "../hub/source.js";
import { validate } from "../input/validation.js";
import type { InspectSpec } from "../protocol/job.js";
import { runLocalJob } from "../server/runtime/local/job.js";
import { sourceName } from "./model-name.js";

export interface SourceChoices {
  quant?: string;
  base?: string;
}

/** Finds the files that a typed name stands for, with no server. */
export async function resolveTyped(
  typed: string,
  { quant, base }: SourceChoices,
): Promise<InspectSpec & { quantization?: QuantizationChoice }> {
  const name = sourceName(typed);
  const stray = [name, base ?? name].find((each) => !isSourceName(each));
  if (stray !== undefined) {
    throw invalid(
      `"${stray}" is neither a folder nor a repository, nor a GGUF file. Write a repository as owner/name.`,
    );
  }
  const schema = z.object({ "--quant": quantizationChoiceSchema.optional() });
  const { "--quant": quantization } = validate(schema, { "--quant": quant }, "option");
  // Imported here, so that the other commands start without the hub's library.
  const { hubAccessFromEnv } = await import("../hub/repository.js");
  const { resolveSource } = await import("../hub/resolve.js");
  const access = hubAccessFromEnv(process.env);
  return { source: await resolveSource(name, access, { base, quantization }), access, quantization };
}

/** Reads a model's headers, and refuses one that cannot work. */
export async function inspectSource(
  typed: string,
  choices: SourceChoices,
): Promise<InspectSpec & { summary: ModelSummary; quantization: string }> {
  const { source, access, quantization } = await resolveTyped(typed, choices);
  const summary = await runLocalJob("inspect", { source, access }, {});
  return { source, access, summary, quantization: settleQuantization(source.name, summary, quantization) };
}
