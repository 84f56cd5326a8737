import { LRUCache } from "lru-cache";
import { invalid } from "../../errors/errors.js";
import type { Grammar } from "../../prompt/grammar/grammar.js";
import { Matcher, type MatchState } from "../../prompt/grammar/matcher.js";
import type { Vocabulary } from "../llama/vocabulary.js";
import { commonPrefixLength } from "./work.js";

const KEPT_MASKS = 64;
/** About a second, for which every other request on the worker would wait. JSON takes a few thousand. */
const MAX_WORK_FOR_MASK = 3_000_000;

type Table = Pick<Vocabulary, "size" | "visibleBytes">;

/** `shared` is how many bytes it has in common with the one before. */
interface Entry {
  token: number;
  bytes: Uint8Array;
  shared: number;
}

const sortedTables = new WeakMap<Table, Entry[]>();

/** In order of spelling, so that a walk over them is a walk over a trie. Those that show nothing are left out. */
function sorted(table: Table): Entry[] {
  if (!sortedTables.has(table)) {
    const spelt = Array.from({ length: table.size }, (_, token) => {
      const bytes = table.visibleBytes(token);
      return { token, bytes, key: String.fromCharCode(...bytes) };
    });
    const entries = spelt
      .filter(({ key }) => key !== "")
      .sort((a, b) => Number(a.key > b.key) - Number(a.key < b.key))
      .map(({ token, bytes }, index, all) => ({
        token,
        bytes,
        shared: commonPrefixLength(bytes, all[index - 1]?.bytes ?? []),
      }));
    sortedTables.set(table, entries);
  }
  return sortedTables.get(table) as Entry[];
}

/** Which tokens a grammar allows next. The candidates of a request share one. */
export class TokenMasks {
  readonly matcher: Matcher;
  private readonly masks = new LRUCache<MatchState, Uint8Array>({
    max: KEPT_MASKS,
    memoMethod: (state) => this.compute(state),
  });

  constructor(
    grammar: Grammar,
    private readonly table: Table,
    private readonly endTokens: readonly number[],
  ) {
    this.matcher = new Matcher(grammar);
  }

  allowedAt(state: MatchState): Uint8Array {
    return this.masks.memo(state);
  }

  private compute(start: MatchState): Uint8Array {
    const { matcher } = this;
    const [mask, path, workLimit] = [new Uint8Array(this.table.size), [start], matcher.work + MAX_WORK_FOR_MASK];
    // How many bytes of the last token were allowed. One that shares more than those fails where it did.
    let depth = 0;
    for (const { token, bytes, shared } of sorted(this.table)) {
      if (shared > depth) continue;
      for (depth = shared; depth < bytes.length; depth++) {
        const next = matcher.step(path[depth] as MatchState, bytes[depth] as number);
        if (!next) break;
        path[depth + 1] = next;
      }
      if (depth === bytes.length) mask[token] = 1;
      if (matcher.work > workLimit) {
        throw invalid("The grammar or schema is too ambiguous to follow in good time. Simplify it.");
      }
    }
    for (const token of this.endTokens) mask[token] = Number(start.isComplete);
    return mask;
  }
}
