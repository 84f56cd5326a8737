import { commonPrefixLength, type Lineage } from "./work.js";

/** Saved KV state, and the tokens that it was computed from. */
export interface Parked {
  tokens: readonly number[];
  state: Uint8Array;
}

/** A prompt and the replies that continued it. Which reply won is decided elsewhere, so all are kept. */
export interface ParkedConversation extends Parked {
  tails: readonly Parked[];
  lineage?: Lineage;
}

export interface CacheHit {
  prompt: Parked;
  tail?: Parked;
  /** How many tokens of the two, joined, match. */
  length: number;
}

/** Bounds the search when conversations are tiny. */
const MAX_ENTRIES = 1024;
/** Restoring costs about 0.3% of computing, so a match shorter than this share of an entry saves nothing. */
const MIN_USEFUL_SHARE = 1 / 64;

const bytesOf = (entry: ParkedConversation): number =>
  entry.tails.reduce((sum, tail) => sum + tail.state.length, entry.state.length);

function supersedes(entry: ParkedConversation, earlier: ParkedConversation): boolean {
  if (earlier.lineage && earlier.lineage.turn === entry.lineage?.previous) return true;
  return commonPrefixLength(earlier.tokens, entry.tokens) === earlier.tokens.length;
}

/** Idle conversations, kept outside the KV pool, where they would slow every step. */
export class PrefixCache {
  /** Least recently used first. */
  private readonly entries = new Set<ParkedConversation>();
  private usedBytes = 0;

  constructor(readonly maxBytes: number) {}

  get bytes(): number {
    return this.usedBytes;
  }

  /** The longest match with the first `maxLength` tokens of `prompt`. */
  find(prompt: readonly number[], maxLength: number): CacheHit | undefined {
    let best: (CacheHit & { prompt: ParkedConversation }) | undefined;
    const consider = (entry: ParkedConversation, matched: number, tail?: Parked): void => {
      const length = Math.min(matched, maxLength);
      if (length > (best?.length ?? 0) && length >= entry.tokens.length * MIN_USEFUL_SHARE) {
        best = { prompt: entry, tail, length };
      }
    };
    for (const entry of this.entries) {
      const matched = commonPrefixLength(entry.tokens, prompt);
      consider(entry, matched);
      if (matched < entry.tokens.length) continue;
      for (const tail of entry.tails) consider(entry, matched + commonPrefixLength(tail.tokens, prompt, matched), tail);
    }
    if (best && this.entries.delete(best.prompt)) this.entries.add(best.prompt);
    return best;
  }

  store(entry: ParkedConversation): void {
    if (bytesOf(entry) > this.maxBytes) return;
    for (const earlier of this.entries) if (supersedes(entry, earlier)) this.delete(earlier);
    this.entries.add(entry);
    this.usedBytes += bytesOf(entry);
    for (const oldest of this.entries) {
      if (this.usedBytes <= this.maxBytes && this.entries.size <= MAX_ENTRIES) break;
      this.delete(oldest);
    }
  }

  private delete(entry: ParkedConversation): void {
    this.entries.delete(entry);
    this.usedBytes -= bytesOf(entry);
  }
}
