import { Hono } from "hono";
import { z } from "zod";
import { LIMITS } from "../../../input/limits.js";
import { boundedArray, integerIn, validate } from "../../../input/validation.js";
import { canEmbed, embed } from "../../chat/vectors.js";
import { allow } from "../../accounts/identify.js";
import { modelAble } from "../names.js";
import { jsonBody } from "../../http/requests.js";
import type { Services } from "../services.js";
import { asList, textOrTokens } from "./shared-fields.js";

export const dimensionsField = integerIn(1, 1 << 16).nullish();

export const embeddingSchema = z.object({
  model: z.string().nullish(),
  input: z.preprocess(asList, boundedArray(textOrTokens, 1, LIMITS.texts)),
  encoding_format: z.enum(["float", "base64"]).nullish(),
  dimensions: dimensionsField,
});

export function embeddingRoutes(services: Services): Hono {
  return new Hono().on("POST", ["/embeddings", "/engines/:model/embeddings"], allow("user"), async (context) => {
    const body = validate(embeddingSchema, await jsonBody(context), "embedding request");
    const model = await modelAble(context, services, context.req.param("model") ?? body.model, canEmbed);
    const { vectors, tokens } = await embed(
      { workers: services.workers, model, signal: context.req.raw.signal },
      body.input,
      body,
    );
    const encode = (vector: number[]): string | number[] =>
      body.encoding_format === "base64" ? Buffer.from(Float32Array.from(vector).buffer).toString("base64") : vector;
    return context.json({
      object: "list",
      model: model.name,
      data: vectors.map((vector, index) => ({ object: "embedding", index, embedding: encode(vector) })),
      usage: { prompt_tokens: tokens, total_tokens: tokens },
    });
  });
}
