import { commonPrefixLength, type TurnIds } from "./work.js";

/** Saved KV state, and the tokens that it was computed from. */
export interface SavedState {
  tokens: readonly number[];
  state: Uint8Array;
}

/** A prompt and the replies that continued it. Which reply won is decided elsewhere, so all are kept. */
interface CacheEntry extends SavedState {
  suffixes: readonly SavedState[];
  turnIds?: TurnIds;
  /** Some of it was computed beside messages that have since been dropped, so it is not a fresh run's. */
  shifted?: boolean;
  /** It was saved a little before its prompt's end, for a next prompt that parts from that one just there. */
  isCheckpoint?: boolean;
}

interface CacheHit {
  prompt: CacheEntry;
  suffix?: SavedState;
  /** How many tokens of the two, joined and without the gap, match. */
  length: number;
  /** Tokens that truncation has dropped from the middle. */
  gap?: { start: number; length: number };
}

interface Reuse {
  /** This conversation's own state may have a gap, or have had one. All other state gives a fresh run's logits. */
  shiftable?: TurnIds;
  /** See `ContextLimits`. */
  rewindTokens?: number;
}

/** Bounds the search when conversations are tiny. */
const MAX_ENTRIES = 1024;
/** Restoring costs about 0.3% of computing, so a match shorter than this share of an entry saves nothing. */
const MIN_USEFUL_SHARE = 1 / 64;
/** A shift rewrites every key in the pool, which costs about as much as computing this many tokens. */
const MIN_SHIFTED_TOKENS = 32;

const bytesOf = (entry: CacheEntry): number =>
  entry.suffixes.reduce((sum, suffix) => sum + suffix.state.length, entry.state.length);

const isOf = (entry: CacheEntry, turn: string | undefined): boolean =>
  turn !== undefined && entry.turnIds?.turn === turn;

function supersedes(entry: CacheEntry, earlier: CacheEntry, rewindTokens: number): boolean {
  if (isOf(earlier, entry.turnIds?.previous)) return true;
  if (earlier.isCheckpoint && !entry.isCheckpoint && entry.tokens.length >= rewindTokens) return false;
  return commonPrefixLength(earlier.tokens, entry.tokens) === earlier.tokens.length;
}

/** State that cannot be cut back is of use only whole. */
function isUsable({ prompt, suffix, length }: CacheHit, rewindTokens: number): boolean {
  const savedTokens = prompt.tokens.length + (suffix?.tokens.length ?? 0);
  return savedTokens < rewindTokens || length === savedTokens;
}

/** Where the prompt takes the entry's tokens up again, after they part at `start`. */
function gapAt(start: number, { tokens }: SavedState, prompt: readonly number[]): CacheHit["gap"] {
  const resumed = prompt.slice(start, start + MIN_SHIFTED_TOKENS);
  for (let end = start + 1; end + MIN_SHIFTED_TOKENS <= tokens.length; end++) {
    if (commonPrefixLength(resumed, tokens, end) === MIN_SHIFTED_TOKENS) return { start, length: end - start };
  }
  return undefined;
}

function* hitsIn(entry: CacheEntry, prompt: readonly number[], gap?: CacheHit["gap"]): Generator<CacheHit> {
  const tokens = gap ? entry.tokens.toSpliced(gap.start, gap.length) : entry.tokens;
  const length = commonPrefixLength(tokens, prompt);
  yield { prompt: entry, length, gap };
  if (length < tokens.length) return;
  for (const suffix of entry.suffixes) {
    yield { prompt: entry, suffix, gap, length: length + commonPrefixLength(suffix.tokens, prompt, length) };
  }
}

/** Idle conversations, kept outside the KV pool, where they would slow every step. */
export class PrefixCache {
  /** Least recently used first. */
  private readonly entries = new Set<CacheEntry>();
  private usedBytes = 0;

  constructor(readonly maxBytes: number) {}

  get bytes(): number {
    return this.usedBytes;
  }

  /** The longest match with the first `maxLength` tokens of `prompt`. */
  find(
    prompt: readonly number[],
    maxLength: number,
    { shiftable, rewindTokens = Infinity }: Reuse = {},
  ): CacheHit | undefined {
    let best: CacheHit | undefined;
    for (const entry of this.entries) {
      const isOwn = isOf(entry, shiftable?.previous) || isOf(entry, shiftable?.turn);
      if (entry.shifted && !isOwn) continue;
      const gap = isOwn ? gapAt(commonPrefixLength(entry.tokens, prompt), entry, prompt) : undefined;
      for (const hit of [...hitsIn(entry, prompt), ...(gap ? hitsIn(entry, prompt, gap) : [])]) {
        const length = Math.min(hit.length, maxLength);
        const toBeat = (best?.length ?? 0) + (hit.gap ? MIN_SHIFTED_TOKENS : 0) - (best?.gap ? MIN_SHIFTED_TOKENS : 0);
        if (length <= toBeat || length < entry.tokens.length * MIN_USEFUL_SHARE) continue;
        if (isUsable({ ...hit, length }, rewindTokens)) best = { ...hit, length };
      }
    }
    if (best && this.entries.delete(best.prompt)) this.entries.add(best.prompt);
    return best;
  }

  store(entry: CacheEntry, { rewindTokens = Infinity }: Reuse = {}): void {
    if (bytesOf(entry) > this.maxBytes) return;
    for (const earlier of this.entries) if (supersedes(entry, earlier, rewindTokens)) this.delete(earlier);
    this.entries.add(entry);
    this.usedBytes += bytesOf(entry);
    for (const oldest of this.entries) {
      if (this.usedBytes <= this.maxBytes && this.entries.size <= MAX_ENTRIES) break;
      this.delete(oldest);
    }
  }

  private delete(entry: CacheEntry): void {
    this.entries.delete(entry);
    this.usedBytes -= bytesOf(entry);
  }
}
