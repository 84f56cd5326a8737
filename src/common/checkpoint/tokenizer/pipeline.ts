import { z } from "zod";
import { validate } from "../../validation.js";
import { unsupported } from "../refusals.js";
import type { TokenizerDefinition } from "./files.js";

const stepSchema = z.looseObject({ type: z.string() });
type Step = z.infer<typeof stepSchema>;

/** Flattens a `Sequence`, whose list has a different key in each part of the pipeline. */
function steps(part: unknown, listKey: string): Step[] {
  if (part == null) return [];
  const step = validate(stepSchema, part, "tokenizer.json", "corrupt_model");
  if (step.type !== "Sequence") return [step];
  return validate(z.array(stepSchema), step[listKey], "tokenizer.json", "corrupt_model");
}

function signature(step: Step): string {
  if (step.type === "ByteLevel" && !step.add_prefix_space) return step.use_regex === false ? "bytes" : "gpt2-words";
  if (step.type === "Digits" && step.individual_digits) return "digits";
  if (step.type === "Split" && step.behavior === "Isolated" && !step.invert) return JSON.stringify(step.pattern);
  return JSON.stringify(step);
}

const llama3Words = (digits: string): string =>
  JSON.stringify({
    Regex: String.raw`(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|${digits}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`,
  });

/** A GGUF holds only the name of a splitting rule, so the whole structure must be one that libllama knows. */
const PRE_TOKENIZERS: ReadonlyMap<string, string> = new Map([
  ["gpt2-words", "gpt-2"],
  ["digits, gpt2-words", "smollm"],
  [`${llama3Words(String.raw`\p{N}{1,3}`)}, bytes, ignore_merges`, "llama-bpe"],
  [`${llama3Words(String.raw`\p{N}{1,3}`)}, bytes`, "dbrx"],
  [`${llama3Words(String.raw`\p{N}`)}, bytes`, "qwen2"],
]);

export function preTokenizerName({ model, pre_tokenizer }: TokenizerDefinition): string {
  if (model.type !== "BPE" || model.byte_fallback) {
    const kind = model.byte_fallback ? "SentencePiece" : model.type;
    throw unsupported(
      `The model has a ${kind} tokenizer, and paddock converts only byte-level BPE. Choose a model such as Llama 3 or SmolLM2.`,
    );
  }
  const parts = steps(pre_tokenizer, "pretokenizers").map(signature);
  const structure = [...parts, ...(model.ignore_merges ? ["ignore_merges"] : [])].join(", ");
  const name = PRE_TOKENIZERS.get(structure);
  if (name) return name;
  throw unsupported(
    `The engine has no rule for the pre_tokenizer in tokenizer.json (${structure.slice(0, 300) || "none"}), so text would be ` +
      `split wrongly. Use a tokenizer that splits as GPT-2, SmolLM2, Llama 3 or Qwen2 does.`,
  );
}

export function needsNfc({ normalizer }: TokenizerDefinition): boolean {
  const types = steps(normalizer, "normalizers").map((step) => step.type);
  const unknown = types.find((type) => type !== "NFC");
  if (unknown) {
    throw unsupported(
      `The normalizer ${unknown} in tokenizer.json cannot be converted. Use a tokenizer with NFC or none.`,
    );
  }
  return types.length > 0;
}

const templateSchema = z.object({
  single: z.array(z.object({ SpecialToken: z.object({ id: z.string() }).optional() })),
});

/** The special tokens that the post-processor puts around a text; undefined when it has no template. */
export function framingTokens({ post_processor }: TokenizerDefinition): { first?: string; last?: string } | undefined {
  const processors = steps(post_processor, "processors").filter((step) => step.type !== "ByteLevel");
  if (processors.length === 0) return undefined;
  const items = templateSchema.safeParse(processors[0]).data?.single.map((item) => item.SpecialToken?.id) ?? [];
  const textAt = items.indexOf(undefined);
  if (processors.length > 1 || textAt < 0 || textAt > 1 || items.length > textAt + 2) {
    throw unsupported(
      "The post_processor in tokenizer.json cannot be converted. It may add one token before a text and one after.",
    );
  }
  return { first: items[textAt - 1], last: items[textAt + 1] };
}
