import { z } from "zod";
import { LIMITS } from "../../../input/limits.js";
import { boundedArray, integerIn } from "../../../input/validation.js";
import { askerOf } from "../../accounts/identify.js";
import { routesTagged } from "../../accounts/route.js";
import { canRerank, relevanceOf } from "../../chat/vectors.js";
import { inputUsageSchema } from "../openai/embeddings.js";
import { tokenIds } from "../openai/shared-fields.js";
import type { Services } from "../services.js";
import { tokenized } from "../tokenizing.js";

const route = routesTagged("LocalAI");

const model = z.string().nullish();
const document = z.union(
  [z.string(), z.object({ text: z.string() }).transform(({ text }) => text)],
  "must be a string or {text}",
);

const rerankSchema = z.object({
  model,
  query: z.string(),
  documents: boundedArray(document, 1, LIMITS.texts),
  top_n: integerIn(1, 1e9).nullish(),
});
const tokenizeSchema = z.object({ model, content: z.string().default(""), add_special: z.boolean().nullish() });
const detokenizeSchema = z.object({ model, tokens: tokenIds });

/** llama.cpp has the same three. */
export function textRoutes(services: Services) {
  return [
    route("POST /v1/rerank", {
      summary: "Order documents by their relevance to a query",
      role: "user",
      body: rerankSchema,
      what: "rerank request",
      response: z.object({
        model: z.string(),
        usage: inputUsageSchema,
        results: z.array(
          z.object({ index: z.number(), document: z.object({ text: z.string() }), relevance_score: z.number() }),
        ),
      }),
    }).handle(async (context) => {
      const { query, documents, top_n, model: name } = context.req.valid("json");
      const model = await services.names.resolveModel(name, askerOf(context), canRerank);
      const { scores, tokens } = await relevanceOf(
        { workers: services.workers, model, signal: context.req.raw.signal },
        query,
        documents,
      );
      const results = scores.map((relevance_score, index) => ({
        index,
        document: { text: documents[index] as string },
        relevance_score,
      }));
      return {
        model: model.name,
        usage: { total_tokens: tokens, prompt_tokens: tokens },
        results: results.sort((a, b) => b.relevance_score - a.relevance_score).slice(0, top_n ?? undefined),
      };
    }),
    route("POST /v1/tokenize", {
      summary: "Turn text into tokens",
      role: "user",
      body: tokenizeSchema,
      response: z.object({ tokens: z.array(z.number()) }),
    }).handle(async (context) => {
      const body = context.req.valid("json");
      const request = { input: { kind: "text" as const, text: body.content }, isPrompt: body.add_special ?? false };
      return {
        tokens: (
          await tokenized(context, services, await services.names.resolveModel(body.model, askerOf(context)), request)
        ).tokens,
      };
    }),
    route("POST /v1/detokenize", {
      summary: "Turn tokens into text",
      role: "user",
      body: detokenizeSchema,
      response: z.object({ content: z.string() }),
    }).handle(async (context) => {
      const { tokens, model: name } = context.req.valid("json");
      const { text } = await tokenized(context, services, await services.names.resolveModel(name, askerOf(context)), {
        input: { kind: "tokens", tokens },
      });
      return { content: text };
    }),
  ];
}
