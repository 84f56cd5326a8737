import { Hono } from "hono";
import { z } from "zod";
import { digestOf } from "../../../blobs/digest.js";
import { LIMITS } from "../../../input/limits.js";
import { boundedArray, validate } from "../../../input/validation.js";
import { kindOf, type Member, type Model } from "../../models/models.js";
import { canEmbed, embed } from "../../chat/vectors.js";
import { allow } from "../../accounts/identify.js";
import { allNames, loadedModels, modelAble } from "../names.js";
import { dimensionsField } from "../openai/embeddings.js";
import { asList } from "../openai/shared-fields.js";
import { jsonBody } from "../../http/requests.js";
import type { Services } from "../services.js";
import { modelField } from "./request.js";

/** The release whose API this is. Clients compare it to decide what to send. */
const OLLAMA_VERSION = "0.9.0";

export const showSchema = z.object({ model: modelField, name: modelField });
export const embedSchema = z.object({
  model: modelField,
  input: z.preprocess(asList, boundedArray(z.string(), 1, LIMITS.texts)),
  truncate: z.boolean().nullish(),
  dimensions: dimensionsField,
});
export const oldEmbedSchema = z.object({ model: modelField, prompt: z.string() });

const generatorOf = (model: Model): Member["recipe"]["generator"] => (model.members[0] as Member).recipe.generator;

function detailsOf(model?: Model): object {
  const { architecture = "", parameters, quantization = "" } = model ? generatorOf(model) : {};
  const size = parameters?.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 }) ?? "";
  return {
    parent_model: "",
    format: "gguf",
    family: architecture,
    families: [architecture],
    parameter_size: size,
    quantization_level: quantization,
  };
}

/** A model of the folder has no details until it has been used. */
const tagOf = (name: string, createdAt: number, model?: Model): object => ({
  name,
  model: name,
  modified_at: new Date(createdAt),
  size: model ? generatorOf(model).weightBytes : 0,
  digest: digestOf(name).repeat(2),
  details: detailsOf(model),
});

export function ollamaModelRoutes(services: Services): Hono {
  const { workers } = services;
  return new Hono()
    .get("/version", allow("user"), (context) => context.json({ version: OLLAMA_VERSION }))
    .get("/tags", allow("user"), async (context) => {
      const known = new Map((await services.models.active()).map((model) => [model.name, model]));
      return context.json({
        models: (await allNames(services)).map(({ name, createdAt }) => tagOf(name, createdAt, known.get(name))),
      });
    })
    .get("/ps", allow("user"), async (context) => {
      const models = (await loadedModels(services)).map(({ model }) => ({
        ...tagOf(model.name, model.createdAt, model),
        context_length: generatorOf(model).contextTokens,
      }));
      return context.json({ models });
    })
    .post("/show", allow("user"), async (context) => {
      const body = validate(showSchema, await jsonBody(context), "request");
      const model = await modelAble(context, services, body.model ?? body.name);
      const { architecture, parameters, contextTokens } = generatorOf(model);
      const writes = kindOf(model) === "language";
      return context.json({
        modified_at: new Date(model.createdAt),
        details: detailsOf(model),
        model_info: {
          "general.architecture": architecture,
          "general.parameter_count": parameters,
          [`${architecture}.context_length`]: contextTokens,
        },
        capabilities: [...(writes ? ["completion", "tools"] : []), ...(canEmbed(model) ? ["embedding"] : [])],
      });
    })
    .post("/embed", allow("user"), async (context) => {
      const {
        input,
        truncate,
        dimensions,
        model: name,
      } = validate(embedSchema, await jsonBody(context), "embedding request");
      const model = await modelAble(context, services, name, canEmbed);
      const { vectors, tokens } = await embed({ workers, model, signal: context.req.raw.signal }, input, {
        dimensions,
        truncates: truncate ?? false,
      });
      return context.json({ model: model.name, embeddings: vectors, prompt_eval_count: tokens });
    })
    .post("/embeddings", allow("user"), async (context) => {
      const { prompt, model: name } = validate(oldEmbedSchema, await jsonBody(context), "embedding request");
      const model = await modelAble(context, services, name, canEmbed);
      return context.json({
        embedding: (await embed({ workers, model, signal: context.req.raw.signal }, [prompt])).vectors[0],
      });
    });
}
