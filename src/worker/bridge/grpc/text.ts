import { PaddockError } from "../../../errors/errors.js";
import type { Scope } from "../../../protocol/scope.js";
import type { GenerateRequest } from "../../../protocol/worker.js";
import type { Handlers } from "../../operations-server.js";
import { biasMap, generate, requireSendable, samplingFields, type Writer } from "../generation.js";
import { Pacer } from "../pacer.js";
import { estimatedTokens, type OutsidePrompt, outsidePrompt } from "../prompts.js";
import type { Connection } from "./connection.js";

function predictOptions(
  { sampling, ...request }: GenerateRequest,
  { accepted, messages, grammar }: OutsidePrompt,
): object {
  const biases = biasMap(sampling);
  return {
    ...(messages ? { Messages: messages, UseTokenizerTemplate: true } : { Prompt: accepted.prompt }),
    Grammar: grammar,
    Tokens: request.maxOutputTokens,
    StopPrompts: request.stop,
    IgnoreEOS: request.ignoreEos,
    // A field that is left out reads as 0, which does not turn these off.
    TypicalP: 1,
    TailFreeSamplingZ: 1,
    ...samplingFields(sampling, "grpc"),
    LogitBias: biases && JSON.stringify(biases),
  };
}

/** `common` goes into every request. */
export function textHandlers(connection: Connection, label: string, common: object): Handlers {
  const pacer = new Pacer();
  const call = <Answer>(method: string, request: object, scope: Scope, signal: AbortSignal): Promise<Answer> =>
    pacer.call(scope, signal, () => connection.call<Answer>(method, { ...common, ...request }, signal));
  const write: Writer = async function* (request, prompt, Seed, signal) {
    const options = { ...common, ...predictOptions(request, prompt), Seed };
    for await (const reply of pacer.stream(request.scope, signal, () => connection.predict(options, signal))) {
      yield { bytes: reply.message, tokenCount: reply.tokens, promptTokens: reply.prompt_tokens };
    }
  };
  return {
    async *generate(request, signal) {
      requireSendable(request.sampling, "grpc", label);
      yield* generate(write, label, request, signal);
    },
    async *embed({ texts, scope }, signal) {
      const answers: { embeddings: number[]; prompt_tokens: number }[] = [];
      for (const text of texts) {
        const input = Array.isArray(text) ? { EmbeddingTokens: text } : { Embeddings: text };
        answers.push(await call("Embedding", input, scope, signal));
      }
      const reported = answers.reduce((sum, each) => sum + each.prompt_tokens, 0);
      yield { type: "accepted", prompt: "", promptTokens: reported || estimatedTokens(texts) };
      yield { type: "vectors", vectors: answers.map(({ embeddings }) => embeddings) };
    },
    async *rerank({ query, documents, scope }, signal) {
      type Answer = { usage?: { total_tokens: number }; results: { index: number; relevance_score: number }[] };
      const request = { query, documents, top_n: documents.length };
      const { usage, results } = await call<Answer>("Rerank", request, scope, signal);
      if (results.length !== documents.length) {
        throw new PaddockError(
          "backend_failed",
          `${label} scored ${results.length} of ${documents.length} documents. See its back end's log.`,
        );
      }
      yield {
        type: "accepted",
        prompt: "",
        promptTokens: usage?.total_tokens || estimatedTokens([query, ...documents]),
      };
      const scores = results.toSorted((a, b) => a.index - b.index).map((each) => each.relevance_score);
      yield { type: "scores", scores };
    },
    async *tokenize({ input, scope }, signal) {
      // No tokens at all is how a route asks for the template.
      const text =
        input.kind === "tokens" && input.tokens.length === 0 ? "" : outsidePrompt({ input }, label).accepted.prompt;
      const { tokens } = text
        ? await call<{ tokens: number[] }>("TokenizeString", { Prompt: text }, scope, signal)
        : { tokens: [] };
      yield { type: "tokens", tokens, text, bos: "", eos: "" };
    },
  };
}
