import { existsSync } from "node:fs";
import { rename, rm, writeFile } from "node:fs/promises";
import { planConversion } from "../../checkpoint/plan.js";
import { sourceReader } from "../../hub/reader.js";
import type { PreviewSpec } from "../../protocol/job.js";
import type { Accepted } from "../../protocol/worker.js";
import { layOutGguf } from "../convert/gguf-header.js";
import { LlamaModel } from "../llama/model.js";
import { Prompter } from "../text/prompter.js";
import { prepareGeneration } from "../text/requests.js";

/** The prompt that a worker would accept, from a GGUF file that holds the tokenizer and no weights. */
export async function preview(spec: PreviewSpec): Promise<Accepted> {
  const { source, access, vocabularyPath, contextTokens, request } = spec;
  if (!existsSync(vocabularyPath)) {
    const { metadata } = await planConversion(sourceReader(source, access));
    const partialPath = `${vocabularyPath}.${process.pid}.partial`;
    await writeFile(partialPath, layOutGguf(metadata, []).header);
    await rename(partialPath, vocabularyPath).catch(async (error: unknown) => {
      await rm(partialPath, { force: true });
      // Windows refuses while another preview is reading the same file.
      if (!existsSync(vocabularyPath)) throw error;
    });
  }
  const model = LlamaModel.load(vocabularyPath, { vocab_only: true });
  return prepareGeneration(Prompter.of(model, contextTokens), request).accepted;
}
