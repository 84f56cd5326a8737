import { KIND_NAMES } from "../../checkpoint/summary.js";
import { invalid, type PaddockError } from "../../errors/errors.js";
import type { Scope } from "../../protocol/scope.js";
import type { EmbedRequest } from "../../protocol/worker.js";
import { dot } from "../../statistics/linear.js";
import type { TokenTally } from "../accounts/running.js";
import { isOnGrpc, kindOf, type Model } from "../models/model.js";
import type { WorkerClient } from "../runtime/client.js";

/** So that one large request does not hold a worker's queue. */
const TEXTS_IN_CALL = 64;

export interface Vectors {
  vectors: number[][];
  tokens: number;
}

interface Call {
  workers: WorkerClient;
  model: Model;
  scope: Scope;
  signal: AbortSignal;
  tally?: TokenTally;
}

export function canEmbed(model: Model): boolean {
  const { kind, embeds } = model.members[0].revision;
  return kind === "embedder" || (kind === "language" && embeds === true);
}

export const canRerank = (model: Model): boolean => canEmbed(model) || kindOf(model) === "reward";

function refusal(model: Model, wanted: string, example: string): PaddockError {
  return invalid(
    `${model.name} is ${KIND_NAMES[kindOf(model)]}, and gives no ${wanted}. Add a model that does, as with "paddock models install ${example}".`,
  );
}

async function outputsFor(call: Call, texts: EmbedRequest["texts"], refusesLong: boolean): Promise<Vectors> {
  const { workers, model, scope, signal, tally } = call;
  const all: Vectors = { vectors: [], tokens: 0 };
  for (let start = 0; start < texts.length; start += TEXTS_IN_CALL) {
    const request = {
      texts: texts.slice(start, start + TEXTS_IN_CALL),
      refusesLong,
      priority: "request" as const,
      scope,
    };
    const { accepted, vectors } = await workers.ask(
      model.members[0].workers.generator,
      "embed",
      request,
      signal,
      tally,
    );
    all.tokens += accepted.promptTokens;
    all.vectors.push(...vectors.vectors);
  }
  return all;
}

/** Each has a length of 1. `dimensions` keeps the first so many. */
export async function embed(
  call: Call,
  texts: EmbedRequest["texts"],
  { dimensions, truncates = false }: { dimensions?: number | null; truncates?: boolean } = {},
): Promise<Vectors> {
  if (!canEmbed(call.model) && !isOnGrpc(call.model.members[0])) {
    throw refusal(call.model, "embeddings", "sentence-transformers/all-MiniLM-L6-v2");
  }
  const { vectors, tokens } = await outputsFor(call, texts, !truncates);
  const width = vectors[0]?.length ?? Infinity;
  if (dimensions && dimensions > width) {
    throw invalid(`dimensions is ${dimensions}, and ${call.model.name} has ${width}. Ask for fewer.`);
  }
  const toUnitLength = (vector: number[]): number[] => {
    const length = Math.sqrt(dot(vector, vector)) || 1;
    return vector.map((value) => value / length);
  };
  return { vectors: vectors.map((vector) => toUnitLength(vector.slice(0, dimensions ?? width))), tokens };
}

/** A cross-encoder's logit for each document, or else its cosine with the query. */
export async function relevanceOf(
  call: Call,
  query: string,
  documents: string[],
): Promise<{ scores: number[]; tokens: number }> {
  const [member] = call.model.members;
  if (isOnGrpc(member) && !canEmbed(call.model)) {
    const request = { query, documents, scope: call.scope };
    const { accepted, scores } = await call.workers.ask(
      member.workers.generator,
      "rerank",
      request,
      call.signal,
      call.tally,
    );
    return { scores: scores.scores, tokens: accepted.promptTokens };
  }
  if (!canRerank(call.model)) throw refusal(call.model, "relevance scores", "cross-encoder/ms-marco-MiniLM-L6-v2");
  if (canEmbed(call.model)) {
    const { vectors, tokens } = await embed(call, [query, ...documents]);
    return { scores: vectors.slice(1).map((vector) => dot(vector, vectors[0] ?? [])), tokens };
  }
  const pairs: EmbedRequest["texts"] = documents.map((document) => ({ pair: [query, document] }));
  const { vectors, tokens } = await outputsFor(call, pairs, true);
  return { scores: vectors.map(([first = NaN, second]) => (second === undefined ? first : second - first)), tokens };
}
