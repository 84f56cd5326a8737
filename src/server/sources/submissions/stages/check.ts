import { type Failure, isTransient, toFailure } from "../../../../errors/errors.js";
import type { Conversation } from "../../../../prompt/conversation.js";
import { type Model, workersUsedBy } from "../../../models/models.js";
import { startReply } from "../../../chat/model-reply.js";
import type { Ask } from "../../../chat/plan.js";
import { type ReplySummary, wholeReply } from "../../../chat/reply.js";
import { logWorkerState, modelOf, type Outcome, type StageContext } from "../stage.js";
import { mean, percentile, REPORTED_PERCENTILES } from "../../../../statistics/percentiles.js";
import { CHECK_CHATS } from "./sample-chats.js";

/** Chaiverse's limit. */
const USUAL_TIMEOUT_MS = 20_000;
/** The first request measures the speed. A 70B model on a slow CPU needs a few minutes for it. */
const FIRST_TIMEOUT_MS = 10 * 60_000;
const MAX_REPLY_TOKENS = 64;
/** Room for a longer prompt, and for other requests that share the machine. */
const SLOWDOWN_ALLOWED = 4;

/** A large model on a slow machine is to be reported as slow, not as broken. */
export function checkTimeoutMs({ prefillMs, decodeMs, completionTokens, selection }: ReplySummary): number {
  const steps = completionTokens / (selection?.ranked.length ?? 1);
  const longestMs = ((prefillMs + decodeMs) / steps) * MAX_REPLY_TOKENS + (selection?.rewardMs ?? 0);
  return Math.max(USUAL_TIMEOUT_MS, Math.ceil(SLOWDOWN_ALLOWED * longestMs));
}

async function tryChat(
  context: StageContext,
  model: Model,
  conversation: Conversation,
  timeoutMs: number,
): Promise<ReplySummary | Failure> {
  const timeout = AbortSignal.timeout(timeoutMs);
  const params = {
    max_output_tokens: Math.min(
      MAX_REPLY_TOKENS,
      ...model.members.map(({ recipe }) => recipe.params.max_output_tokens),
    ),
  };
  const ask: Ask = { input: { kind: "chat", conversation }, params, limits: "defaults", priority: "check" };
  try {
    const reply = await startReply(context.workers, model, ask, AbortSignal.any([context.signal, timeout]));
    return (await wholeReply(reply)).summary;
  } catch (error) {
    if (!timeout.aborted) return toFailure(error);
    return {
      code: "check_failed",
      message: `No reply came within ${timeoutMs / 1000} s. Submit it again when the machine is less busy.`,
    };
  }
}

/** The stress check: five chats in a row, all of which must be answered. */
export async function check(context: StageContext): Promise<Outcome> {
  const { log } = context;
  const model = await modelOf(context);
  const seconds: number[] = [];
  const failures: Failure[] = [];
  let timeoutMs = FIRST_TIMEOUT_MS;
  for (const conversation of CHECK_CHATS) {
    const startedAt = performance.now();
    const result = await tryChat(context, model, conversation, timeoutMs);
    seconds.push((performance.now() - startedAt) / 1000);
    if (seconds.length === 1) timeoutMs = "code" in result ? USUAL_TIMEOUT_MS : checkTimeoutMs(result);
    // One member's speed says nothing of another's.
    if (model.kind !== "basic") timeoutMs = FIRST_TIMEOUT_MS;
    if (!("code" in result)) continue;
    failures.push(result);
    await log("WARNING", `Request ${seconds.length} failed. ${result.message}`);
  }

  const percentiles = Object.fromEntries(REPORTED_PERCENTILES.map((q) => [q, percentile(seconds, q)]));
  const stressCheck = { requests: seconds.length, failed: failures.length, meanSeconds: mean(seconds), percentiles };
  await log("INFO", `${seconds.length} requests`);
  await log("INFO", `${failures.length} failed requests`);
  for (const [q, value] of Object.entries(percentiles)) await log("INFO", `${q}th percentile: ${value.toFixed(3)}`);
  await log("INFO", `mean time: ${stressCheck.meanSeconds.toFixed(3)}`);

  const [first] = failures;
  if (!first) return { kind: "done", findings: { stressCheck } };
  for (const worker of workersUsedBy(model)) {
    await logWorkerState(context, "WARNING", worker);
  }
  const message = `${failures.length} of ${seconds.length} check requests failed. The first: ${first.message}`;
  return {
    kind: "retry",
    findings: { stressCheck },
    failure: { code: isTransient(first) ? "check_failed" : first.code, message },
  };
}
