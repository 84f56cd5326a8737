import { Readable } from "node:stream";
import type { Accepted, Done, GenerationEvent, TokenReport, WorkStats } from "../../protocol/worker.js";
import type { WorkerClient } from "../runtime/client.js";
import type { Member } from "../models/models.js";
import { type Candidate, gather, type PartEvent } from "./candidates.js";
import { cleanedUp } from "./clean-up.js";
import { rejectsEarly, startRounds } from "./early-rejection.js";
import { type Ask, planReply, type ReplyPlan } from "./plan.js";
import { select, type Selection } from "./select.js";

export interface ReplySummary extends WorkStats {
  type: "summary";
  /** Of every candidate, the losers too. */
  completionTokens: number;
  selection?: Selection;
  warnings?: string[];
}

/** Here `candidate` counts the replies that are returned. The summary comes last. */
export type ReplyEvent = GenerationEvent | PartEvent | ReplySummary;

export interface Reply {
  accepted: Accepted;
  events: AsyncIterable<ReplyEvent>;
  /** In a blend, who answered. */
  member?: string;
}

export interface WholeReply {
  accepted: Accepted;
  promptTokens: TokenReport[];
  choices: Candidate[];
  summary: ReplySummary;
  member?: string;
}

/** The best candidates, as if they had just been streamed. */
export function* replay({ ranked }: Selection, { choices, ask }: ReplyPlan): Generator<GenerationEvent> {
  for (const [candidate, { text, tokens, reason, tokenCount, stopWord }] of ranked.slice(0, choices).entries()) {
    yield { type: "text", candidate, text, tokens: ask.logprobs === undefined ? [] : tokens };
    yield { type: "finished", candidate, reason, tokenCount, stopWord };
  }
}

async function* logged(
  events: AsyncIterable<GenerationEvent | Done>,
  log: NonNullable<Ask["log"]>,
): AsyncGenerator<GenerationEvent | Done> {
  const candidates: Candidate[] = [];
  for await (const event of events) {
    if (event.type === "done") {
      log.debug({ output: candidates.map(({ text, reason }) => ({ text, reason })) }, "Output");
    } else if (event.type !== "prompt_logprobs") gather(candidates, event);
    yield event;
  }
}

/** Resolves once the worker has accepted the request. Abort `signal` to cancel a reply that is not read to its end. */
export async function startMemberReply(
  workers: WorkerClient,
  member: Member,
  ask: Ask,
  signal: AbortSignal,
): Promise<Reply> {
  const plan = planReply(member, ask);
  ask.log?.debug(
    { model: member.name, settings: { ...plan.request, input: undefined, shape: undefined }, input: ask.input },
    "Request",
  );
  if (rejectsEarly(plan)) {
    const { accepted, finish } = await startRounds(workers, plan, signal);
    const events = async function* (): AsyncGenerator<ReplyEvent, void> {
      const outcome = await finish();
      yield* replay(outcome.selection, plan);
      yield { type: "summary", ...outcome, warnings: plan.warnings };
    };
    return { accepted, events: events() };
  }
  const stream = workers.call(member.workers.generator, "generate", plan.request, signal);
  const accepted = (await stream.next()).value as Accepted;
  const rest = stream as AsyncGenerator<GenerationEvent | Done, void>;
  ask.log?.debug({ prompt: accepted.prompt, tokens: accepted.promptTokens }, "Prompt");

  async function* events(): AsyncGenerator<ReplyEvent, void> {
    const candidates: Candidate[] = [];
    let completionTokens = 0;
    for await (const event of cleanedUp(ask.log ? logged(rest, ask.log) : rest, plan, accepted)) {
      if (event.type === "finished") completionTokens += event.tokenCount;
      if (event.type === "done") {
        accepted.promptTokens = event.promptTokens ?? accepted.promptTokens;
        const selection = plan.scorer && (await select(workers, plan, { prompt: accepted.prompt, candidates }, signal));
        if (selection) yield* replay(selection, plan);
        yield { type: "summary", ...event.stats, completionTokens, selection, warnings: plan.warnings };
      } else if (plan.scorer && event.type !== "prompt_logprobs") {
        gather(candidates, event);
      } else {
        yield event;
      }
    }
  }
  return { accepted, events: events() };
}

export const streamOf = (events: readonly ReplyEvent[]): Reply["events"] => Readable.from(events);

/** The same reply, once all of it has come. */
export async function buffered(reply: Reply): Promise<Reply> {
  const events: ReplyEvent[] = [];
  for await (const event of reply.events) events.push(event);
  return { ...reply, events: streamOf(events) };
}

export async function wholeReply({ accepted, events, member }: Reply): Promise<WholeReply> {
  const choices: Candidate[] = [];
  let promptTokens: TokenReport[] = [];
  for await (const event of events) {
    if (event.type === "summary") return { accepted, promptTokens, choices, summary: event, member };
    if (event.type === "prompt_logprobs") promptTokens = event.tokens;
    else gather(choices, event);
  }
  throw new Error("A reply ended without its summary");
}
