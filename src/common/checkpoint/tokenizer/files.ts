import { z } from "zod";
import type { SourceReader } from "../../hub/source.js";
import { defined } from "../../validation.js";
import { unsupported } from "../refusals.js";
import { readJson, readText } from "../text-files.js";

const tokenId = z.int().nonnegative();
const addedTokenSchema = z.object({
  content: z.string(),
  special: z.boolean().default(false),
  lstrip: z.boolean().default(false),
  rstrip: z.boolean().default(false),
});
export type AddedToken = z.infer<typeof addedTokenSchema> & { id: number };

const spelling = z.union([z.string(), z.object({ content: z.string() }).transform((token) => token.content)]);
const spellings = z.union([z.array(spelling), z.record(z.string(), spelling).transform((map) => Object.values(map))]);
const specialTokensSchema = z.object({
  bos_token: spelling.nullish(),
  eos_token: spelling.nullish(),
  unk_token: spelling.nullish(),
  pad_token: spelling.nullish(),
  additional_special_tokens: spellings.nullish(),
  extra_special_tokens: spellings.nullish(),
});
const templateSchema = z.union([
  z.string(),
  z
    .array(z.object({ name: z.string(), template: z.string() }))
    .transform((named) => named.find(({ name }) => name === "default")?.template),
]);
const settingsSchema = specialTokensSchema.extend({
  added_tokens_decoder: z.record(z.string().regex(/^\d+$/), addedTokenSchema).nullish(),
  add_bos_token: z.boolean().nullish(),
  add_prefix_space: z.boolean().nullish(),
  chat_template: templateSchema.nullish(),
});

// Left as parsed: a copy would lose a token spelt "__proto__".
const vocabularySchema = z.custom<Record<string, unknown>>((value) => typeof value === "object" && value !== null);
const definitionSchema = z.object({
  added_tokens: z.array(addedTokenSchema.extend({ id: tokenId })).default([]),
  normalizer: z.unknown().optional(),
  pre_tokenizer: z.unknown().optional(),
  post_processor: z.unknown().optional(),
  model: z.object({
    type: z.string().default("BPE"),
    byte_fallback: z.boolean().default(false),
    ignore_merges: z.boolean().default(false),
    vocab: vocabularySchema,
    merges: z.array(z.union([z.string(), z.tuple([z.string(), z.string()])])).default([]),
  }),
});
export type TokenizerDefinition = z.infer<typeof definitionSchema>;

export interface TokenizerFiles {
  definition: TokenizerDefinition;
  merges: string[];
  /** Later entries replace earlier ones with the same id. */
  added: AddedToken[];
  /** Spellings that the settings call special. */
  special: string[];
  bos?: string;
  eos?: string;
  addBos?: boolean;
  chatTemplate?: string;
}

/** Old repositories have only vocab.json and merges.txt, which mean GPT-2's tokenizer. */
async function readDefinition(reader: SourceReader, addPrefixSpace: boolean): Promise<TokenizerDefinition> {
  const definition = await readJson(reader, "tokenizer.json", definitionSchema);
  if (definition) return definition;
  const vocab = await readJson(reader, "vocab.json", vocabularySchema);
  if (vocab) {
    return definitionSchema.parse({
      model: { vocab },
      pre_tokenizer: { type: "ByteLevel", add_prefix_space: addPrefixSpace },
    });
  }
  throw unsupported(
    reader.sizes.has("tokenizer.model")
      ? `${reader.name} has a SentencePiece tokenizer, and paddock converts only byte-level BPE. Choose a model such as Llama 3 or SmolLM2.`
      : `${reader.name} has no tokenizer.json or vocab.json. Save the tokenizer beside the weights, then resubmit.`,
  );
}

async function readMerges(reader: SourceReader, { model }: TokenizerDefinition): Promise<string[]> {
  if (model.merges.length > 0) {
    return model.merges.map((merge) =>
      typeof merge === "string" ? merge : merge.map((part) => part.replaceAll(" ", "Ġ")).join(" "),
    );
  }
  const lines = (await readText(reader, "merges.txt"))?.split(/\r?\n/) ?? [];
  return lines.filter((line) => line !== "" && !line.startsWith("#version"));
}

async function readChatTemplate(reader: SourceReader): Promise<string | undefined> {
  const jinja = await readText(reader, "chat_template.jinja");
  // Python reads text files with universal newlines.
  if (jinja !== undefined) return jinja.replaceAll("\r\n", "\n");
  return (await readJson(reader, "chat_template.json", z.object({ chat_template: templateSchema })))?.chat_template;
}

export async function readTokenizerFiles(reader: SourceReader): Promise<TokenizerFiles> {
  const [config, specialMap, addedIds, templateFile] = await Promise.all([
    readJson(reader, "tokenizer_config.json", settingsSchema),
    readJson(reader, "special_tokens_map.json", specialTokensSchema),
    readJson(reader, "added_tokens.json", z.record(z.string(), tokenId)),
    readChatTemplate(reader),
  ]);
  const settings = { ...defined(specialMap ?? {}), ...defined(config ?? {}) } as z.infer<typeof settingsSchema>;
  const definition = await readDefinition(reader, settings.add_prefix_space ?? false);
  return {
    definition,
    merges: await readMerges(reader, definition),
    added: [
      ...Object.entries(addedIds ?? {}).map(([content, id]) => ({ ...addedTokenSchema.parse({ content }), id })),
      ...definition.added_tokens,
      ...Object.entries(settings.added_tokens_decoder ?? {}).map(([id, token]) => ({ ...token, id: Number(id) })),
    ],
    special: [
      settings.bos_token,
      settings.eos_token,
      settings.unk_token,
      settings.pad_token,
      ...(settings.additional_special_tokens ?? []),
      ...(settings.extra_special_tokens ?? []),
    ].filter((token) => token != null),
    bos: settings.bos_token ?? undefined,
    eos: settings.eos_token ?? undefined,
    addBos: settings.add_bos_token ?? undefined,
    chatTemplate: templateFile ?? settings.chat_template ?? undefined,
  };
}
