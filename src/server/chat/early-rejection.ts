import { randomInt } from "node:crypto";
import type { Accepted, Done, GenerateRequest, GenerationEvent, WorkStats } from "../../protocol/worker.js";
import type { WorkerClient } from "../runtime/client.js";
import { type Candidate, gather } from "./candidates.js";
import type { ReplyPlan } from "./plan.js";
import { rank, scoreReplies, screened, type Selection } from "./select.js";

/** The share of the candidates that is finished. */
const KEPT_SHARE = 1 / 4;

export interface Outcome extends WorkStats {
  completionTokens: number;
  selection: Selection;
}

interface Round {
  candidates: Numbered[];
  stats: WorkStats;
}
type Numbered = Candidate & { number: number };

const keptCount = ({ request, choices }: ReplyPlan): number =>
  Math.max(choices, Math.ceil(KEPT_SHARE * request.candidates));

/** A resumed candidate has no log-probabilities for its first tokens, and has lost Mirostat's state. */
export function rejectsEarly(plan: ReplyPlan): boolean {
  const { request, params, scorer } = plan;
  const tokens = params.early_rejection_tokens ?? 0;
  return (
    scorer === "reward" &&
    tokens > 0 &&
    tokens < (request.maxOutputTokens ?? Infinity) &&
    keptCount(plan) < request.candidates &&
    !request.sampling.mirostat &&
    request.logprobs === undefined &&
    !request.promptLogprobs
  );
}

async function finished(events: AsyncIterable<Accepted | GenerationEvent | Done>): Promise<Round> {
  const gathered: Candidate[] = [];
  for await (const event of events) {
    if (event.type === "text" || event.type === "finished") gather(gathered, event);
    if (event.type !== "done") continue;
    return { candidates: gathered.flatMap((candidate, number) => ({ ...candidate, number })), stats: event.stats };
  }
  throw new Error("A generation ended without its figures");
}

/**
 * Best-of-N in two rounds: every candidate's first tokens are scored, and only the best go on. Those draw the tokens that
 * they would have drawn anyway. Resolves once the worker has accepted the first round.
 */
export async function startRounds(
  workers: WorkerClient,
  plan: ReplyPlan,
  signal: AbortSignal,
): Promise<{ accepted: Accepted; finish: () => Promise<Outcome> }> {
  const { sampling } = plan.request;
  const request = { ...plan.request, sampling: { ...sampling, seed: sampling.seed ?? randomInt(2 ** 47) } };
  const generate = (changes: Partial<GenerateRequest>): AsyncGenerator<Accepted | GenerationEvent | Done, void> =>
    workers.call(plan.member.workers.generator, "generate", { ...request, ...changes }, signal);
  const opening = generate({ pauseAt: plan.params.early_rejection_tokens ?? undefined });
  const accepted = (await opening.next()).value as Accepted;

  let [rewardMs, rewardInput]: [number, string?] = [0];
  async function ranked(candidates: Numbered[]): Promise<Selection<Numbered>["ranked"]> {
    const startedAt = performance.now();
    const replies = candidates.map(({ text }) => text);
    const scored = await scoreReplies(workers, plan, { prompt: accepted.prompt, replies }, signal);
    rewardMs += performance.now() - startedAt;
    rewardInput = scored?.rewardInput;
    return rank(candidates, scored?.scores ?? []);
  }

  async function finish(): Promise<Outcome> {
    const first = await finished(opening);
    const early = await ranked(first.candidates);
    const paused = early.filter(({ tokenIds }) => tokenIds);
    const resume = paused
      .slice(0, keptCount(plan))
      .map(({ number, tokenIds = [] }) => ({ candidate: number, tokens: tokenIds }));
    const second = resume.length > 0 ? await finished(generate({ resume })) : undefined;
    const whole = [...early.filter(({ tokenIds }) => !tokenIds), ...(second ? await ranked(second.candidates) : [])];
    const all = [
      ...(await screened(
        plan,
        whole.sort((a, b) => b.score - a.score),
        signal,
      )),
      ...paused.slice(resume.length).map((each) => ({ ...each, setAside: "rejected_early" as const })),
    ];
    const total = (key: keyof WorkStats): number => first.stats[key] + (second?.stats[key] ?? 0);
    return {
      cachedTokens: first.stats.cachedTokens,
      queueMs: total("queueMs"),
      prefillMs: total("prefillMs"),
      decodeMs: total("decodeMs"),
      completionTokens: all.reduce((sum, { tokenCount }) => sum + tokenCount, 0),
      selection: { scorer: "reward", ranked: all, rewardInput, rewardMs },
    };
  }
  return { accepted, finish };
}
