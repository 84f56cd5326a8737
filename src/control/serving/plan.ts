import { PaddockError } from "../../common/errors.js";
import type { Conversation } from "../../common/prompt/conversation.js";
import { type FormatterChoice, resolveFormatter } from "../../common/prompt/formatter.js";
import type { Priority } from "../../common/protocol/turns.js";
import type { GenerateRequest, PromptInput } from "../../common/protocol/worker.js";
import { defined } from "../../common/validation.js";
import type { GenerationParams, GivenParams } from "../catalog/generation-params.js";
import type { Member } from "../catalog/models.js";

/** Says which texts must not win. */
export type Screen = (texts: string[], priority: Priority, signal: AbortSignal) => Promise<boolean[]>;

/** What every dialect's request becomes. */
export interface Ask extends Pick<GenerateRequest, "ignoreEos" | "logprobs" | "promptLogprobs"> {
  input:
    | { kind: "chat"; conversation: Conversation; formatter?: FormatterChoice | null }
    | Exclude<PromptInput, { kind: "chat" }>;
  /** For this call only. */
  params: GivenParams;
  /** Whether Chai's default stop word and token limits apply, or only those that someone chose. */
  limits: "defaults" | "chosen";
  /** Stop words on top of those in the params. */
  moreStops?: string[];
  /** How many replies to return. */
  choices?: number;
  seed?: number;
  /** Score every candidate and report them all, even when there is nothing to choose. */
  withCandidates?: boolean;
  /** The text is wanted as it comes. */
  stream?: boolean;
  /** Without it, a person is waiting. */
  priority?: Priority;
  screen?: Screen;
}

export interface ReplyPlan {
  member: Member;
  ask: Ask;
  params: GenerationParams;
  request: GenerateRequest;
  choices: number;
  /** Absent when every candidate is returned as it comes. */
  scorer?: "reward" | "likelihood";
}

/** Lays a request's settings over its model's recipe. */
export function planReply(member: Member, ask: Ask): ReplyPlan {
  const { recipe } = member;
  const { choices = 1, input } = ask;
  const overrides = defined(ask.params);
  const params = { ...recipe.params, ...overrides };
  const limit = <Key extends keyof GenerationParams>(key: Key): GenerationParams[Key] | undefined =>
    ask.limits === "defaults" || key in overrides || recipe.given.includes(key) ? params[key] : undefined;
  if (overrides.best_of !== undefined && overrides.best_of < choices) {
    throw new PaddockError(
      "invalid_request",
      `best_of is ${overrides.best_of}, and must be at least n, which is ${choices}.`,
    );
  }

  // At temperature 0 every candidate would be the same.
  const candidates = params.temperature === 0 ? choices : Math.max(choices, params.best_of);
  const needsScores = candidates > choices || ask.withCandidates;
  const scorer = needsScores ? (recipe.reward ? "reward" : "likelihood") : undefined;
  const inputTokens = limit("max_input_tokens");
  const request: GenerateRequest = {
    input:
      input.kind === "chat"
        ? { ...input, formatter: resolveFormatter(input.formatter, recipe.generator.formatter) }
        : input,
    inputBudget: inputTokens === undefined ? undefined : { tokens: inputTokens, step: params.truncation_step },
    maxOutputTokens: limit("max_output_tokens"),
    stop: [...(limit("stopping_words") ?? []), ...(ask.moreStops ?? [])],
    candidates,
    ignoreEos: ask.ignoreEos,
    logprobs: ask.logprobs ?? (scorer === "likelihood" ? 0 : undefined),
    promptLogprobs: ask.promptLogprobs,
    priority: ask.priority ?? "request",
    sampling: {
      temperature: params.temperature,
      topK: params.top_k,
      topP: params.top_p,
      minP: params.min_p,
      presencePenalty: params.presence_penalty,
      frequencyPenalty: params.frequency_penalty,
      repetitionPenalty: params.repetition_penalty,
      seed: ask.seed,
    },
  };
  return { member, ask, params, request, choices, scorer };
}
