// tokenizer.json, and the parts of its pipeline that every kind of tokenizer has.
import { z } from "zod";
import { corrupt, unsupported } from "../../errors/errors.js";
import { nestsWithin } from "../../input/text.js";
import { boundedArray, validate } from "../../input/validation.js";
import { addedTokenSchema, tokenId } from "./settings.js";
import type { Framing } from "./token-list.js";

// Left as parsed: a copy would lose a token spelt "__proto__".
export const vocabularySchema = z.custom<object>((value) => typeof value === "object" && value !== null);
/** Far above any vocabulary in use. */
export const MAX_TOKENS = 2 ** 22;
/** Real ones nest five deep. They are spelt out in messages, which would overflow the stack. */
const MAX_PIPELINE_NESTING = 32;
const MAX_STEPS = 100;

const pipelinePart = z
  .unknown()
  .refine((part) => nestsWithin(part, MAX_PIPELINE_NESTING), `must not nest more than ${MAX_PIPELINE_NESTING} deep`)
  .optional();

export const definitionSchema = z.object({
  added_tokens: boundedArray(addedTokenSchema.extend({ id: tokenId }), 0, MAX_TOKENS).default([]),
  normalizer: pipelinePart,
  pre_tokenizer: pipelinePart,
  post_processor: pipelinePart,
  model: z.object({
    type: z.string().optional(),
    byte_fallback: z.boolean().default(false),
    ignore_merges: z.boolean().default(false),
    unk_token: z.string().nullish(),
    unk_id: tokenId.nullish(),
    continuing_subword_prefix: z.string().nullish(),
    end_of_word_suffix: z.literal("", "the engine has no end-of-word suffix").nullish(),
    vocab: vocabularySchema,
    merges: boundedArray(z.union([z.string(), z.tuple([z.string(), z.string()])]), 0, MAX_TOKENS).default([]),
  }),
});
export type Definition = z.infer<typeof definitionSchema>;

const stepSchema = z.looseObject({ type: z.string() });
export type Step = z.infer<typeof stepSchema>;

/** Flattens a `Sequence`, whose list has a different key in each part of the pipeline. */
function steps(part: unknown, listKey: string): Step[] {
  if (part == null) return [];
  const step = validate(stepSchema, part, "tokenizer.json", "corrupt_model");
  if (step.type !== "Sequence") return [step];
  return validate(boundedArray(stepSchema, 0, MAX_STEPS), step[listKey], "tokenizer.json", "corrupt_model");
}

export const preTokenizersOf = ({ pre_tokenizer }: Definition): Step[] => steps(pre_tokenizer, "pretokenizers");

/** Refuses any step that `isKnown` does not accept. */
export function normalizersOf({ normalizer }: Definition, isKnown: (step: Step) => boolean): Step[] {
  const all = steps(normalizer, "normalizers");
  const stray = all.find((step) => !isKnown(step));
  if (!stray) return all;
  throw unsupported(
    `The normalizer ${stray.type} in tokenizer.json cannot be converted. Use the base model's tokenizer.`,
  );
}

export function unknownPreTokenizer(structure: string): Error {
  return unsupported(
    `The engine has no rule for the pre_tokenizer in tokenizer.json (${structure.slice(0, 300) || "none"}), so text would be ` +
      `split wrongly. Use the base model's tokenizer.`,
  );
}

export const noMerges = (): Error => corrupt("The tokenizer has no merges, in tokenizer.json or merges.txt");

const templateSchema = z.object({
  single: boundedArray(z.object({ SpecialToken: z.object({ id: z.string() }).optional() }), 0, MAX_STEPS),
});
const spelt = z.tuple([z.string(), z.number()]);
const pairSchema = z.object({ cls: spelt, sep: spelt });

/** Undefined when the post-processor says nothing about it. */
export function framingOf({ post_processor }: Definition): Framing | undefined {
  const processors = steps(post_processor, "processors").filter((step) => step.type !== "ByteLevel");
  if (processors.length === 0) return undefined;
  const pair = pairSchema.safeParse(processors[0]).data;
  const items = pair
    ? [pair.cls[0], undefined, pair.sep[0]]
    : (templateSchema.safeParse(processors[0]).data?.single.map((item) => item.SpecialToken?.id) ?? []);
  const textAt = items.indexOf(undefined);
  if (processors.length > 1 || textAt < 0 || textAt > 1 || items.length > textAt + 2) {
    throw unsupported(
      "The post_processor in tokenizer.json cannot be converted. It may add one token before a text and one after.",
    );
  }
  return { first: items[textAt - 1], last: items[textAt + 1] };
}
