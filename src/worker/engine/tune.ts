import type { Tuning } from "../../protocol/devices.js";
import { type ContextOptions, LlamaContext } from "../llama/context.js";
import type { Model } from "../llama/model.js";
import type { WithLock } from "../compute-lock.js";
import { CONVERSATION_TOKENS, MAX_CONVERSATIONS, race, Stopwatch, STOPWATCH_SEQUENCES } from "./stopwatch.js";
import { chooseTuning, MIN_BATCH_TOKENS, type Settings, threadCountsOf, type TuningRequest } from "./tuning-choices.js";

/** A CPU gains nothing from more, and a cancellation waits for the batch in flight. */
const MAX_BATCH_TOKENS = { cpu: 256, gpu: 2048 };
/** Without flash attention, a batch keeps a score for each of its tokens, heads and the pool's cells. */
const MAX_SCORE_BYTES = 100e6;
/** Past this for 16 tokens, the trials of prompts would take minutes, and the weights outweigh what they choose. */
const SLOW_SEED_MS = 500;

/** Measures for a few seconds, on contexts of its own. */
export async function tune(model: Model, given: TuningRequest, withLock: WithLock): Promise<Tuning> {
  // With no attention there is nothing to choose, and a second context would hold every sequence's state again.
  const request = model.heads === 0 ? { ...given, fixed: { ...given.fixed, flashAttention: true } } : given;
  const [threads = 1] = threadCountsOf(request);
  const largest = Math.min(MAX_BATCH_TOKENS[request.onGpu ? "gpu" : "cpu"], model.contextTokens >> 1);
  const maxBatchTokens = (flashAttention: boolean): number =>
    flashAttention ? largest : Math.min(largest, MAX_SCORE_BYTES / (4 * model.heads * request.poolTokens));
  const stopwatches = new Map<boolean, Stopwatch>();

  function stopwatch(settings: Settings): Stopwatch {
    const { flashAttention } = settings;
    let found = stopwatches.get(flashAttention);
    if (!found) {
      const batchTokens = Math.max(MIN_BATCH_TOKENS, Math.floor(maxBatchTokens(flashAttention)));
      const cells = Math.max(
        MAX_CONVERSATIONS * CONVERSATION_TOKENS + MIN_BATCH_TOKENS,
        CONVERSATION_TOKENS + batchTokens,
      );
      const options: ContextOptions = {
        cells,
        sequences: STOPWATCH_SEQUENCES,
        flashAttention,
        batchTokens,
        chunkTokens: batchTokens,
        decodeThreads: threads,
        prefillThreads: Math.max(...threadCountsOf(request)),
      };
      stopwatches.set(flashAttention, (found = new Stopwatch(new LlamaContext(model, options))));
      found.seedMs();
    }
    found.context.threads = { decodeThreads: settings.threads, prefillThreads: settings.threads };
    return found;
  }

  try {
    const seedMs = await withLock(() =>
      stopwatch({ flashAttention: request.fixed.flashAttention ?? true, threads }).seedMs(),
    );
    return await chooseTuning(request, {
      isSlow: seedMs > SLOW_SEED_MS || largest < MIN_BATCH_TOKENS,
      maxBatchTokens,
      prefill: (settings, tokens) => () => stopwatch(settings).prefillMs(tokens),
      decode:
        (settings, ...sizes) =>
        () =>
          stopwatch(settings).decodeMs(...sizes),
      race: (trials, budgetMs) => race(trials, budgetMs, withLock),
    });
  } finally {
    for (const { context } of stopwatches.values()) context.free();
  }
}
