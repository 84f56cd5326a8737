import { Hono } from "hono";
import { z } from "zod";
import { LIMITS } from "../../../input/limits.js";
import { boundedArray, integerIn, validate } from "../../../input/validation.js";
import { canRerank, relevanceOf } from "../../chat/vectors.js";
import { allow } from "../../accounts/identify.js";
import { modelAble } from "../names.js";
import { tokenIds } from "../openai/shared-fields.js";
import { jsonBody } from "../../http/requests.js";
import type { Services } from "../services.js";
import { tokenized } from "../tokenizing.js";

const model = z.string().nullish();
const document = z.union(
  [z.string(), z.object({ text: z.string() }).transform(({ text }) => text)],
  "must be a string or {text}",
);

export const rerankSchema = z.object({
  model,
  query: z.string(),
  documents: boundedArray(document, 1, LIMITS.texts),
  top_n: integerIn(1, 1e9).nullish(),
});
export const tokenizeSchema = z.object({ model, content: z.string().default(""), add_special: z.boolean().nullish() });
export const detokenizeSchema = z.object({ model, tokens: tokenIds });

/** llama.cpp has the same three. */
export function textRoutes(services: Services): Hono {
  return new Hono()
    .post("/rerank", allow("user"), async (context) => {
      const {
        query,
        documents,
        top_n,
        model: name,
      } = validate(rerankSchema, await jsonBody(context), "rerank request");
      const model = await modelAble(context, services, name, canRerank);
      const { scores, tokens } = await relevanceOf(
        { workers: services.workers, model, signal: context.req.raw.signal },
        query,
        documents,
      );
      const results = scores.map((relevance_score, index) => ({
        index,
        document: { text: documents[index] },
        relevance_score,
      }));
      return context.json({
        model: model.name,
        usage: { total_tokens: tokens, prompt_tokens: tokens },
        results: results.sort((a, b) => b.relevance_score - a.relevance_score).slice(0, top_n ?? undefined),
      });
    })
    .post("/tokenize", allow("user"), async (context) => {
      const body = validate(tokenizeSchema, await jsonBody(context), "request");
      const request = { input: { kind: "text" as const, text: body.content }, isPrompt: body.add_special ?? false };
      return context.json({
        tokens: (await tokenized(context, services, await modelAble(context, services, body.model), request)).tokens,
      });
    })
    .post("/detokenize", allow("user"), async (context) => {
      const { tokens, model: name } = validate(detokenizeSchema, await jsonBody(context), "request");
      const { text } = await tokenized(context, services, await modelAble(context, services, name), {
        input: { kind: "tokens", tokens },
      });
      return context.json({ content: text });
    });
}
