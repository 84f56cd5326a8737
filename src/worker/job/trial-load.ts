import { mkdtemp, rm, truncate, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { ConversionPlan } from "../../checkpoint/tensor-map.js";
import { unsupported } from "../../errors/errors.js";
import { layOut } from "../convert/convert.js";
import { LlamaModel } from "../llama/model.js";

/** Asks the loader about someone else's GGUF, on a file with its header and a hole where the weights would be. */
export async function requireLoadable(name: string, plan: ConversionPlan, quantization: string): Promise<void> {
  const { header, fileBytes } = layOut(plan, quantization);
  const folder = await mkdtemp(join(tmpdir(), "paddock-"));
  const path = join(folder, "header.gguf");
  try {
    await writeFile(path, header);
    await truncate(path, fileBytes);
    LlamaModel.testLoad(path, (reason) =>
      unsupported(
        `libllama cannot run ${name}, a ${plan.summary.architecture} model: ${reason}. Choose another file, or the model that it was made from.`,
      ),
    );
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}
