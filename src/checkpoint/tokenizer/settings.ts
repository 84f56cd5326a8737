import { z } from "zod";
import { readJson, readText, type SourceReader } from "../../hub/reader.js";
import { type Defined, defined } from "../../input/validation.js";

export const tokenId = z.int().nonnegative();
export const addedTokenSchema = z.object({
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
  cls_token: spelling.nullish(),
  sep_token: spelling.nullish(),
  mask_token: spelling.nullish(),
  additional_special_tokens: spellings.nullish(),
  extra_special_tokens: spellings.nullish(),
});
const templateSchema = z.union([
  z.string(),
  z
    .array(z.object({ name: z.string(), template: z.string() }))
    .transform((named) => named.find(({ name }) => name === "default")?.template),
]);
const configSchema = specialTokensSchema.extend({
  added_tokens_decoder: z.record(z.string().regex(/^\d+$/), addedTokenSchema).nullish(),
  add_bos_token: z.boolean().nullish(),
  add_eos_token: z.boolean().nullish(),
  add_prefix_space: z.boolean().nullish(),
  legacy: z.boolean().nullish(),
  do_lower_case: z.boolean().nullish(),
  strip_accents: z.boolean().nullish(),
  tokenize_chinese_chars: z.boolean().nullish(),
  chat_template: templateSchema.nullish(),
});

/** What lies beside a vocabulary. */
export interface TokenizerSettings {
  config: Defined<z.infer<typeof configSchema>>;
  /** From added_tokens.json, which the vocabulary's own list overrules, and from the config, which overrules both. */
  listed: AddedToken[];
  configured: AddedToken[];
  /** Spellings that the config calls special. */
  special: string[];
  chatTemplate?: string;
}

async function readTemplateFile(reader: SourceReader): Promise<string | undefined> {
  const jinja =
    (await readText(reader, "chat_template.jinja")) ??
    (await readText(reader, "additional_chat_templates/default.jinja"));
  // Python reads text files with universal newlines.
  if (jinja !== undefined) return jinja.replaceAll("\r\n", "\n");
  return (await readJson(reader, "chat_template.json", z.object({ chat_template: templateSchema })))?.chat_template;
}

async function readOwnSettings(reader: SourceReader): Promise<TokenizerSettings> {
  const [configFile, specialMap, addedIds, templateFile] = await Promise.all([
    readJson(reader, "tokenizer_config.json", configSchema),
    readJson(reader, "special_tokens_map.json", specialTokensSchema),
    readJson(reader, "added_tokens.json", z.record(z.string(), tokenId)),
    readTemplateFile(reader),
  ]);
  const config: TokenizerSettings["config"] = { ...defined(specialMap ?? {}), ...defined(configFile ?? {}) };
  return {
    config,
    listed: Object.entries(addedIds ?? {}).map(([content, id]) => ({ ...addedTokenSchema.parse({ content }), id })),
    configured: Object.entries(config.added_tokens_decoder ?? {}).map(([id, token]) => ({ ...token, id: Number(id) })),
    special: Object.keys(specialTokensSchema.shape).flatMap(
      (key) => config[key as keyof typeof specialTokensSchema.shape] ?? [],
    ),
    chatTemplate: templateFile ?? config.chat_template,
  };
}

/** An adapter's own settings and template come before its base's. */
export async function readTokenizerSettings(reader: SourceReader): Promise<TokenizerSettings> {
  const own = await readOwnSettings(reader);
  if (!reader.base) return own;
  const base = await readOwnSettings(reader.base);
  const chosen = reader.sizes.has("tokenizer_config.json") ? own : base;
  return { ...chosen, chatTemplate: own.chatTemplate ?? base.chatTemplate };
}
