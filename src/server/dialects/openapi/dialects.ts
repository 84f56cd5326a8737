// The routes of other servers' APIs.
import { z } from "zod";
import { configSchema } from "../../sources/localai/folder/config-schema.js";
import { gallerySchema } from "../../sources/localai/gallery/galleries.js";
import { applySchema } from "../../sources/localai/gallery/plan.js";
import { messagesSchema } from "../anthropic/request.js";
import { completionSchema as llamaCppSchema } from "../llamacpp/routes.js";
import { galleryNameSchema, importSchema } from "../localai/galleries.js";
import { backendSchema } from "../localai/lifecycle.js";
import { detokenizeSchema, rerankSchema, tokenizeSchema } from "../localai/text.js";
import { UNSERVED } from "../localai/unserved.js";
import { imageSchema } from "../media/images.js";
import { speechSchema } from "../media/speech.js";
import { transcriptionSchema } from "../media/transcriptions.js";
import { embedSchema, oldEmbedSchema, showSchema } from "../ollama/models.js";
import { chatSchema as ollamaChatSchema, generateSchema } from "../ollama/request.js";
import { chatSchema } from "../openai/chat-request.js";
import { completionSchema, editSchema } from "../openai/completions.js";
import { embeddingSchema } from "../openai/embeddings.js";
import { moderationSchema } from "../openai/moderations.js";
import { responseSchema } from "../openai/responses/request.js";
import type { Operations } from "./operation.js";

const streams = "text/event-stream";

export const DIALECTS: Record<string, Operations> = {
  OpenAI: {
    "GET /models": "List the names that answer",
    "GET /v1/models/{name}": "Show one model",
    "POST /chat/completions": { summary: "Reply to a chat, with tools or a format", body: chatSchema, streams },
    "POST /completions, POST /engines/{model}/completions": {
      summary: "Continue a text",
      body: completionSchema,
      streams,
    },
    "POST /edits": { summary: "Rewrite a text by an instruction", body: editSchema, streams },
    "POST /embeddings, POST /engines/{model}/embeddings": { summary: "Embed texts", body: embeddingSchema },
    "POST /moderations": { summary: "Check texts for overt toxicity", body: moderationSchema },
    "POST /audio/transcriptions": {
      summary: "Write down what a recording says",
      form: transcriptionSchema,
      streams,
    },
    "POST /audio/translations": { summary: "Write it down in English", form: transcriptionSchema, streams },
    "POST /audio/speech": {
      summary: "Speak a text, as MP3 unless asked otherwise",
      body: speechSchema,
      gives: "audio/*",
    },
    "POST /images/generations": { summary: "Make images", body: imageSchema },
    "POST /responses": { summary: "Create a response", body: responseSchema, streams },
    "GET /responses/{id}": "Show a response",
    "DELETE /responses/{id}": "Forget a response",
    "POST /responses/{id}/cancel": "Cancel a response",
  },
  Anthropic: {
    "POST /messages": { summary: "Reply to a chat", body: messagesSchema, streams },
    "POST /messages/count_tokens": { summary: "Count a chat's tokens", body: messagesSchema },
  },
  Ollama: {
    "POST /api/chat": { summary: "Reply to a chat", body: ollamaChatSchema, streams: "application/x-ndjson" },
    "POST /api/generate": { summary: "Reply to a prompt", body: generateSchema, streams: "application/x-ndjson" },
    "POST /api/embed": { summary: "Embed texts", body: embedSchema },
    "POST /api/embeddings": { summary: "Embed one text", body: oldEmbedSchema },
    "POST /api/show": { summary: "Show a model", body: showSchema },
    "GET /api/tags": "List the models",
    "GET /api/ps": "List the loaded models",
    "GET /api/version": "The version of Ollama's API that is served",
  },
  "llama.cpp": {
    "POST /completion": { summary: "Continue a text, with no template", body: llamaCppSchema, streams },
    "GET /props": {
      summary: "Show a model's chat template and context",
      query: z.object({ model: z.string().optional() }),
    },
  },
  LocalAI: {
    "POST /tts": { summary: "Speak a text, as WAV unless asked otherwise", body: speechSchema, gives: "audio/*" },
    "GET /generated-images/{name}": { summary: "Fetch an image, within an hour of its making", gives: "image/*" },
    "POST /rerank": { summary: "Order documents by their relevance to a query", body: rerankSchema },
    "POST /tokenize": { summary: "Turn text into tokens", body: tokenizeSchema },
    "POST /detokenize": { summary: "Turn tokens into text", body: detokenizeSchema },
    "POST /backend/load": { summary: "Load a model", body: backendSchema },
    "POST /backend/shutdown": { summary: "Unload a model", body: backendSchema },
    "GET /backend/monitor": { summary: "Show a loaded model's state and memory", query: backendSchema },
    "POST /backend/monitor": { summary: "Show a loaded model's state and memory", body: backendSchema },
    "GET /system": "List the back ends and the loaded models",
    "GET /version": "paddock's version",
    "GET /metrics": { summary: "Metrics for Prometheus", gives: "text/plain" },
    "POST /models/apply": { summary: "Start a job that installs a model", body: applySchema },
    "POST /models/import-uri": { summary: "Start a job that installs a repository or a file", body: importSchema },
    "POST /models/delete/{name}": "Start a job that removes a model",
    "GET /models/jobs": "List the jobs, by their ids",
    "GET /models/jobs/{uuid}": "Show a job's progress",
    "GET /models/available": "List the galleries' models",
    "GET /models/galleries": "List the galleries",
    "POST /models/galleries": { summary: "Add a gallery", body: gallerySchema },
    "DELETE /models/galleries": { summary: "Remove a gallery", body: galleryNameSchema },
    "POST /models/import": { summary: "Add a config, as JSON or YAML", body: configSchema },
    "POST /models/edit/{name}": { summary: "Replace a config, as JSON or YAML", body: configSchema },
    "POST /models/reload": "Read the models folder again, and list its problems",
    ...Object.fromEntries(
      Object.entries(UNSERVED).map(([what, routes]) => [routes.join(", "), `Answers 501: ${what} is not served`]),
    ),
  },
};
