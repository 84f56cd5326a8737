import { listSome } from "../../errors.js";
import { corrupt, unsupported } from "../refusals.js";
import type { TokenizerFiles } from "./files.js";

const TOKEN_TYPES = { normal: 1, control: 3, userDefined: 4, unused: 5 } as const;

export interface TokenList {
  /** One unique string for each row of the embedding. */
  tokens: string[];
  types: number[];
  ids: ReadonlyMap<string, number>;
  /** Tokens whose id has no row. */
  dropped: string[];
  notes: string[];
}

export function buildTokenList(files: TokenizerFiles, rows: number): TokenList {
  const byId = new Map<number, string>();
  const baseIds = new Map<string, number>();
  for (const [token, id] of Object.entries(files.definition.model.vocab)) {
    if (typeof id !== "number" || !Number.isInteger(id) || id < 0) {
      throw corrupt(`The token ${JSON.stringify(token)} has no valid id`);
    }
    byId.set(id, token);
    baseIds.set(token, id);
  }

  const addedTypes = new Map<string, number>();
  for (const { content, id, special, lstrip, rstrip } of files.added) {
    if (content.includes("\0") || ((lstrip || rstrip) && files.chatTemplate?.includes(content))) {
      throw unsupported(
        `The added token ${JSON.stringify(content)} holds a NUL or strips the spaces around it, which a GGUF cannot express. ` +
          `Remove it, or turn its lstrip and rstrip off.`,
      );
    }
    // As in the tokenizers library, a spelling that the base vocabulary already has keeps its id there.
    byId.set(baseIds.get(content) ?? id, content);
    addedTypes.set(content, special ? TOKEN_TYPES.control : TOKEN_TYPES.userDefined);
  }
  for (const token of files.special) addedTypes.set(token, TOKEN_TYPES.control);

  const spellings = new Set(byId.values());
  const list = { tokens: [] as string[], types: [] as number[], ids: new Map<string, number>() };
  for (let id = 0; id < rows; id++) {
    let token = byId.get(id);
    // Two equal strings abort the loader, so a repeat becomes a placeholder like any gap.
    if (token && !list.ids.has(token)) {
      list.ids.set(token, id);
      list.types.push(addedTypes.get(token) ?? TOKEN_TYPES.normal);
    } else {
      for (token = `[PAD${id}]`; spellings.has(token);) token += "_";
      list.types.push(TOKEN_TYPES.unused);
    }
    list.tokens.push(token);
  }

  const dropped = [...byId].filter(([id]) => id >= rows).map(([, token]) => token);
  const hidden = list.tokens.filter((_, id) => list.types[id] === TOKEN_TYPES.control);
  const notes: string[] = [];
  if (dropped.length > 0) {
    notes.push(`${dropped.length} tokens have no embedding row and are dropped: ${listSome(dropped)}.`);
  }
  if (hidden.length > 0) notes.push(`Special tokens, which replies never show: ${listSome(hidden, 8)}.`);
  return { ...list, dropped, notes };
}
