import { bool, type GgufMetadata, PADDOCK_KEYS, text, u32 } from "../gguf-types.js";
import { corrupt } from "../refusals.js";
import type { TokenizerFiles } from "./files.js";
import { framingTokens, needsNfc, preTokenizerName } from "./pipeline.js";
import { buildTokenList } from "./token-list.js";

export interface ConfiguredIds {
  bos?: number;
  /** From config.json and generation_config.json. */
  ends: number[];
}

export function describeTokenizer(
  files: TokenizerFiles,
  rows: number,
  configured: ConfiguredIds,
): { metadata: GgufMetadata; notes: string[] } {
  const preTokenizer = preTokenizerName(files.definition);
  if (files.merges.length === 0) throw corrupt("The tokenizer has no merges, in tokenizer.json or merges.txt");
  const { tokens, types, ids, dropped, notes } = buildTokenList(files, rows);
  const framing = framingTokens(files.definition);
  const lost = dropped.find(
    (token) => token === files.eos || token === framing?.first || files.chatTemplate?.includes(token),
  );
  if (lost !== undefined) {
    throw corrupt(
      `Prompts need the token ${lost}, but the embedding has only ${rows} rows; it was not resized when the token was added`,
    );
  }

  const idOf = (token: string | undefined): number | undefined => (token === undefined ? undefined : ids.get(token));
  const ends = [...new Set([idOf(files.eos), ...configured.ends])].filter((id) => id !== undefined && id < rows);
  const eos = idOf(framing?.last) ?? ends[0];
  if (eos === undefined) {
    throw corrupt("The model has no end token: neither eos_token nor eos_token_id names one in its vocabulary");
  }
  const bos = [idOf(framing?.first), idOf(files.bos), configured.bos].find((id) => id !== undefined && id < rows);
  return {
    notes,
    metadata: {
      "tokenizer.ggml.model": text("gpt2"),
      "tokenizer.ggml.pre": text(preTokenizer),
      "tokenizer.ggml.tokens": { type: "string[]", value: tokens },
      "tokenizer.ggml.token_type": { type: "i32[]", value: types },
      "tokenizer.ggml.merges": { type: "string[]", value: files.merges },
      // Always written: the loader would otherwise take token 11.
      "tokenizer.ggml.bos_token_id": u32(bos ?? eos),
      "tokenizer.ggml.eos_token_id": u32(eos),
      "tokenizer.ggml.add_bos_token": bool(framing ? framing.first !== undefined : (files.addBos ?? false)),
      "tokenizer.ggml.add_eos_token": bool(framing?.last !== undefined),
      ...(files.chatTemplate ? { "tokenizer.chat_template": text(files.chatTemplate) } : {}),
      [PADDOCK_KEYS.endTokens]: text(JSON.stringify(ends)),
      ...(needsNfc(files.definition) ? { [PADDOCK_KEYS.normalization]: text("NFC") } : {}),
    },
  };
}
