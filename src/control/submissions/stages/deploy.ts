import { PaddockError } from "../../../common/errors.js";
import { both } from "../../catalog/recipe.js";
import type { Ask } from "../../serving/plan.js";
import { startReply, wholeReply } from "../../serving/reply.js";
import { modelOf, type Outcome, type StageContext } from "../stage.js";
import { WARM_UP_CHAT } from "./sample-chats.js";

const WARM_UP_TOKENS = 4;
/** A 70B model on a slow CPU needs a few minutes. */
const WARM_UP_TIMEOUT_MS = 10 * 60_000;

/** Loads the recipe's workers, and measures their speed with one short reply. */
export async function deploy(context: StageContext): Promise<Outcome> {
  const { runtime, workers, log, signal } = context;
  const model = await modelOf(context);
  for (const worker of both(model.workers)) {
    (await runtime.acquire(worker, signal)).release(false);
    await log("INFO", `The worker for ${worker.label} is ${runtime.describe(worker.key)}`);
  }

  const ask: Ask = {
    input: { kind: "chat", conversation: WARM_UP_CHAT },
    params: { max_output_tokens: WARM_UP_TOKENS, stopping_words: [] },
    limits: "defaults",
    ignoreEos: true,
  };
  const timeout = AbortSignal.timeout(WARM_UP_TIMEOUT_MS);
  const { accepted, summary } = await startReply(workers, model, ask, AbortSignal.any([signal, timeout]))
    .then(wholeReply)
    .catch((error: unknown) => {
      if (!timeout.aborted) throw error;
      const state = runtime.describe(model.workers.generator.key);
      throw new PaddockError(
        "worker_failed",
        `A first reply took over ${WARM_UP_TIMEOUT_MS / 1000} s; the worker is ${state}. Try a smaller model.`,
      );
    });
  const speed = {
    prefillMsPerToken: summary.prefillMs / (accepted.promptTokens - summary.cachedTokens),
    // The first token comes with the prompt.
    decodeMsPerToken: summary.decodeMs / (WARM_UP_TOKENS - 1),
    rewardMs: summary.selection?.rewardMs ?? 0,
  };
  return { kind: "done", findings: { speed } };
}
