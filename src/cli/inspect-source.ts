import { z } from "zod";
import { quantizationChoiceSchema, settleQuantization } from "../common/checkpoint/quantization.js";
import type { ModelSummary } from "../common/checkpoint/summary.js";
import { PaddockError } from "../common/errors.js";
import { isSourceName } from "../common/hub/name.js";
import type { InspectSpec } from "../common/protocol/job.js";
import { validate } from "../common/validation.js";
import { runLocalJob } from "../control/runtimes/local/job.js";
import { sourceName } from "./options.js";

export interface SourceChoices {
  quant?: string;
  base?: string;
}

/** Reads a model's headers with no server, and refuses one that cannot work. */
export async function inspectSource(
  typed: string,
  { quant, base }: SourceChoices,
): Promise<InspectSpec & { summary: ModelSummary; quantization: string }> {
  const name = sourceName(typed);
  const stray = [name, base ?? name].find((each) => !isSourceName(each));
  if (stray !== undefined) {
    throw new PaddockError(
      "invalid_request",
      `"${stray}" is neither a folder nor a repository, nor a GGUF file. Write a repository as owner/name.`,
    );
  }
  const schema = z.object({ "--quant": quantizationChoiceSchema.optional() });
  const { "--quant": quantization } = validate(schema, { "--quant": quant }, "option");
  // Imported here, so that the other commands start without the hub's library.
  const { hubAccessFromEnv } = await import("../common/hub/repository.js");
  const { resolveSource } = await import("../common/hub/resolve.js");
  const access = hubAccessFromEnv(process.env);
  const source = await resolveSource(name, access, { base, quantization });
  const summary = await runLocalJob("inspect", { source, access }, {});
  return { source, access, summary, quantization: settleQuantization(name, summary, quantization) };
}
