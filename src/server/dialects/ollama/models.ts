import { z } from "zod";
import { digestOf } from "../../../blobs/digest.js";
import { LIMITS } from "../../../input/limits.js";
import { boundedArray } from "../../../input/validation.js";
import { askerOf } from "../../accounts/identify.js";
import { routesTagged } from "../../accounts/route.js";
import { canEmbed, embed } from "../../chat/vectors.js";
import { kindOf, type Model } from "../../models/model.js";
import type { Weights } from "../../models/revision.js";
import { loadedModels } from "../localai/lifecycle.js";
import { dimensionsField } from "../openai/embeddings.js";
import { asList } from "../openai/shared-fields.js";
import type { Services } from "../services.js";
import { modelField } from "./request.js";

const route = routesTagged("Ollama");

/** The release whose API this is. Clients compare it to decide what to send. */
const OLLAMA_VERSION = "0.9.0";

const showSchema = z.object({ model: modelField, name: modelField });
const embedSchema = z.object({
  model: modelField,
  input: z.preprocess(asList, boundedArray(z.string(), 1, LIMITS.texts)),
  truncate: z.boolean().nullish(),
  dimensions: dimensionsField,
});
const oldEmbedSchema = z.object({ model: modelField, prompt: z.string() });

const detailsSchema = z.object({
  parent_model: z.string(),
  format: z.string(),
  family: z.string(),
  families: z.array(z.string()),
  parameter_size: z.string(),
  quantization_level: z.string(),
});
const tagSchema = z.object({
  name: z.string(),
  model: z.string(),
  modified_at: z.string(),
  size: z.number(),
  digest: z.string(),
  details: detailsSchema,
});

const weightsIn = (model: Model): Weights => model.members[0].revision.weights;

function detailsOf(model?: Model): z.infer<typeof detailsSchema> {
  const { architecture = "", parameters, quantization = "" } = model ? weightsIn(model) : {};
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
const tagOf = (name: string, createdAt: number, model?: Model): z.infer<typeof tagSchema> => ({
  name,
  model: name,
  modified_at: new Date(createdAt).toISOString(),
  size: model ? weightsIn(model).weightBytes : 0,
  digest: digestOf(name).repeat(2),
  details: detailsOf(model),
});

export function ollamaModelRoutes(services: Services) {
  const { workers } = services;
  return [
    route("GET /api/version", {
      summary: "The version of Ollama's API that is served",
      role: "user",
      response: z.object({ version: z.string() }),
    }).handle(() => ({ version: OLLAMA_VERSION })),
    route("GET /api/tags", {
      summary: "List the models",
      role: "user",
      response: z.object({ models: z.array(tagSchema) }),
    }).handle(async () => {
      const known = new Map((await services.names.active()).map((model) => [model.name, model]));
      return {
        models: (await services.names.list()).map(({ name, createdAt }) => tagOf(name, createdAt, known.get(name))),
      };
    }),
    route("GET /api/ps", {
      summary: "List the loaded models",
      role: "user",
      response: z.object({ models: z.array(tagSchema.extend({ context_length: z.number() })) }),
    }).handle(async () => {
      const models = (await loadedModels(services)).map(({ model }) => ({
        ...tagOf(model.name, model.createdAt, model),
        context_length: weightsIn(model).contextTokens,
      }));
      return { models };
    }),
    route("POST /api/show", {
      summary: "Show a model",
      role: "user",
      body: showSchema,
      response: z.object({
        modified_at: z.string(),
        details: detailsSchema,
        model_info: z.record(z.string(), z.union([z.string(), z.number()])),
        capabilities: z.array(z.string()),
      }),
    }).handle(async (context) => {
      const body = context.req.valid("json");
      const model = await services.names.resolveModel(body.model ?? body.name, askerOf(context));
      const { architecture, parameters, contextTokens } = weightsIn(model);
      const writes = kindOf(model) === "language";
      return {
        modified_at: new Date(model.createdAt).toISOString(),
        details: detailsOf(model),
        model_info: {
          "general.architecture": architecture,
          "general.parameter_count": parameters,
          [`${architecture}.context_length`]: contextTokens,
        },
        capabilities: [...(writes ? ["completion", "tools"] : []), ...(canEmbed(model) ? ["embedding"] : [])],
      };
    }),
    route("POST /api/embed", {
      summary: "Embed texts",
      role: "user",
      body: embedSchema,
      what: "embedding request",
      response: z.object({
        model: z.string(),
        embeddings: z.array(z.array(z.number())),
        prompt_eval_count: z.number(),
      }),
    }).handle(async (context) => {
      const { input, truncate, dimensions, model: name } = context.req.valid("json");
      const model = await services.names.resolveModel(name, askerOf(context), canEmbed);
      const { vectors, tokens } = await embed({ workers, model, signal: context.req.raw.signal }, input, {
        dimensions,
        truncates: truncate ?? false,
      });
      return { model: model.name, embeddings: vectors, prompt_eval_count: tokens };
    }),
    route("POST /api/embeddings", {
      summary: "Embed one text",
      role: "user",
      body: oldEmbedSchema,
      what: "embedding request",
      response: z.object({ embedding: z.array(z.number()) }),
    }).handle(async (context) => {
      const { prompt, model: name } = context.req.valid("json");
      const model = await services.names.resolveModel(name, askerOf(context), canEmbed);
      return {
        embedding: (await embed({ workers, model, signal: context.req.raw.signal }, [prompt])).vectors[0] as number[],
      };
    }),
  ];
}
