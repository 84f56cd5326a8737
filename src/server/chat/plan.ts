import { isDeepStrictEqual } from "node:util";
import type { Logger } from "pino";
import { PaddockError } from "../../errors/errors.js";
import type { Conversation } from "../../prompt/conversation.js";
import type { FormatterChoice } from "../../prompt/formatter.js";
import type { Priority } from "../../protocol/turns.js";
import type { GenerateRequest } from "../../protocol/worker.js";
import { defined } from "../../input/validation.js";
import { DEFAULT_PARAMS, type GenerationParams, type GivenParams, samplingOf } from "../../protocol/parameters.js";
import type { RecipeParams } from "../models/default-params.js";
import type { Member } from "../models/models.js";
import { inputFor, shapeFor } from "./input.js";

/** Says which texts must not win. */
export type Screen = (texts: string[], priority: Priority, signal: AbortSignal) => Promise<boolean[]>;

/** What every dialect's request becomes. */
export interface Ask extends Pick<
  GenerateRequest,
  "ignoreEos" | "logprobs" | "promptLogprobs" | "shape" | "mayShortenReply"
> {
  input:
    | { kind: "chat"; conversation: Conversation; formatter?: FormatterChoice | null }
    /** `isRaw` keeps it from the model's completion template. */
    | { kind: "text"; text: string; isRaw?: boolean }
    | { kind: "tokens"; tokens: number[] }
    | { kind: "edit"; instruction: string; text: string };
  /** For this call only. */
  params: GivenParams;
  /** A dialect's own defaults, which the recipe's params override. */
  fallbacks?: GivenParams;
  /** From outside, so a locked recipe ignores its settings. */
  isClient?: boolean;
  /** Whether Chai's default stop word and token limits apply, or only those that someone chose. */
  limits: "defaults" | "chosen";
  /** Stop words on top of those in the params. */
  moreStops?: string[];
  /** A member's part of a reward blend's candidates, all of which are returned. */
  isShare?: boolean;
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
  /** Gets the settings, the prompt and the output. */
  log?: Pick<Logger, "debug">;
}

export interface ReplyPlan {
  member: Member;
  ask: Ask;
  params: GenerationParams & Pick<RecipeParams, "reward_max_token_input">;
  request: GenerateRequest;
  choices: number;
  /** Absent when every candidate is returned as it comes. */
  scorer?: "reward" | "likelihood";
  warnings: string[];
}

/** What a locked recipe leaves of a client's request: it may still ask for less text. */
function underLock(ask: Ask, own: RecipeParams): { ask: Ask; warnings: string[] } {
  const params = { max_output_tokens: Math.min(own.max_output_tokens, ask.params.max_output_tokens ?? Infinity) };
  const served: Record<string, unknown> = { ...own, ...params };
  const asked = defined({
    ...ask.params,
    ignore_eos: ask.ignoreEos || null,
    formatter: "formatter" in ask.input ? ask.input.formatter : null,
  });
  const ignored = Object.entries(asked).flatMap(([key, value]) => (isDeepStrictEqual(value, served[key]) ? [] : [key]));
  const input = ask.input.kind === "chat" ? { ...ask.input, formatter: undefined } : ask.input;
  return {
    // Chai's 64 tokens would cut most calls short.
    ask: {
      ...ask,
      input,
      params: ask.shape ? { max_output_tokens: ask.params.max_output_tokens } : params,
      fallbacks: {},
      limits: ask.shape ? "chosen" : "defaults",
      ignoreEos: undefined,
    },
    warnings:
      ignored.length > 0 ? [`The model's settings are locked, so these were ignored: ${ignored.join(", ")}.`] : [],
  };
}

/** A model's stop words are for prose. JSON has new lines of its own, and a format may hold anything. */
function ownStops(stops: string[], { shape }: Pick<Ask, "shape">): string[] {
  return shape?.content ? [] : stops.filter((word) => !shape || /\w/.test(word));
}

/** Lays a request's settings over its model's recipe. */
export function planReply(member: Member, given: Ask): ReplyPlan {
  const { recipe } = member;
  const { local } = recipe;
  const { ask, warnings } =
    recipe.isLocked && given.isClient ? underLock(given, recipe.params) : { ask: given, warnings: [] };
  const { choices = 1 } = ask;
  const overrides = defined(ask.params);
  const params = { ...DEFAULT_PARAMS, ...defined(ask.fallbacks ?? {}), ...recipe.params, ...overrides };
  const limit = <Key extends "max_input_tokens" | "max_output_tokens" | "stopping_words">(
    key: Key,
  ): RecipeParams[Key] | undefined =>
    (ask.limits === "defaults" && !local) || key in overrides || recipe.given.includes(key)
      ? (params as RecipeParams)[key]
      : undefined;

  if (overrides.best_of !== undefined && overrides.best_of < choices) {
    throw new PaddockError(
      "invalid_request",
      `best_of is ${overrides.best_of}, and must be at least n, which is ${choices}.`,
    );
  }

  // At temperature 0 every candidate would be the same.
  const candidates = params.temperature === 0 || ask.isShare ? choices : Math.max(choices, params.best_of);
  const needsScores = candidates > choices || ask.withCandidates;
  const scorer = needsScores ? (recipe.reward ? "reward" : "likelihood") : undefined;
  const inputTokens = limit("max_input_tokens");
  const request: GenerateRequest = {
    input: inputFor(member, ask),
    shape: shapeFor(member, ask),
    inputBudget: inputTokens === undefined ? undefined : { tokens: inputTokens, step: params.truncation_step },
    maxOutputTokens: limit("max_output_tokens"),
    stop: [...ownStops(limit("stopping_words") ?? [], ask), ...(ask.moreStops ?? [])],
    mayShortenReply: ask.mayShortenReply,
    candidates,
    ignoreEos: ask.ignoreEos ?? local?.ignoreEos,
    logprobs: ask.logprobs ?? (scorer === "likelihood" ? 0 : undefined),
    promptLogprobs: ask.promptLogprobs,
    priority: ask.priority ?? "request",
    sampling: samplingOf(params, ask.seed ?? local?.seed),
  };
  return { member, ask, params, request, choices, scorer, warnings };
}
