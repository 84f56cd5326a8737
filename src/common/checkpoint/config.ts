import { z } from "zod";
import type { SourceReader } from "../hub/source.js";
import type { Architecture } from "./architectures/architecture.js";
import { ARCHITECTURES } from "./architectures/index.js";
import { unsupported } from "./refusals.js";
import { readJson } from "./text-files.js";
import type { ConfiguredIds } from "./tokenizer/index.js";

export type ModelKind = "language" | "reward";

export interface ModelConfig {
  values: unknown;
  architecture: Architecture;
  /** The transformers class, such as LlamaForCausalLM. */
  className?: string;
  tokenIds: ConfiguredIds;
}

const endIds = z.union([z.int().transform((id) => [id]), z.array(z.int())]).nullish();
const configSchema = z.looseObject({
  model_type: z.string().optional(),
  architectures: z.array(z.string()).nullish(),
  bos_token_id: z.int().nullish(),
  eos_token_id: endIds,
});

export function alreadyQuantized(name: string, sign: string): Error {
  return unsupported(
    `${name} is already quantized (${sign}). Merge the fine-tune into a 16-bit base and submit that; paddock quantizes it.`,
  );
}

function whyNoConfig({ name, sizes }: SourceReader): string {
  if (sizes.has("adapter_config.json")) {
    return `${name} is a LoRA adapter. Merge it into its base model and submit the result.`;
  }
  if ([...sizes.keys()].some((file) => file.endsWith(".gguf"))) {
    return `${name} holds GGUF files and no config.json. Submit the safetensors repository that they were made from.`;
  }
  return `${name} has no config.json. Submit a model that was saved by transformers' save_pretrained.`;
}

export async function readConfig(reader: SourceReader): Promise<ModelConfig> {
  const values = await readJson(reader, "config.json", configSchema);
  if (!values) throw unsupported(whyNoConfig(reader));
  const className = values.architectures?.[0];
  const architecture = ARCHITECTURES.get(values.model_type ?? "");
  if (!architecture || !/^$|(ForCausalLM|LMHeadModel|ForSequenceClassification)$/.test(className ?? "")) {
    throw unsupported(
      `The architecture of ${reader.name}, ${className ?? "unnamed"} (model_type ${values.model_type ?? "not set"}), is not supported. ` +
        `Submit a language model or sequence classifier of one of these types: ${[...ARCHITECTURES.keys()].join(", ")}.`,
    );
  }
  if (values.quantization_config != null) throw alreadyQuantized(reader.name, "config.json has a quantization_config");

  const generation = await readJson(reader, "generation_config.json", z.object({ eos_token_id: endIds }));
  const { bos_token_id: bos } = values;
  const ends = [...(values.eos_token_id ?? []), ...(generation?.eos_token_id ?? [])].filter((id) => id >= 0);
  return { values, architecture, className, tokenIds: { bos: bos != null && bos >= 0 ? bos : undefined, ends } };
}
