// The routes of other servers' APIs.
import { z } from "zod";
import { messagesSchema } from "../anthropic/request.js";
import { completionSchema as llamaCppSchema } from "../llamacpp/routes.js";
import { chatSchema as ollamaChatSchema, generateSchema } from "../ollama/request.js";
import { chatSchema } from "../openai/chat-request.js";
import { completionSchema, editSchema } from "../openai/completions.js";
import { responseSchema } from "../openai/responses/request.js";
import type { Operations } from "./operation.js";

const streams = "text/event-stream";

export const DIALECTS: Record<string, Operations> = {
  OpenAI: {
    "POST /chat/completions": { summary: "Reply to a chat, with tools or a format", body: chatSchema, streams },
    "POST /completions, POST /engines/{model}/completions": {
      summary: "Continue a text",
      body: completionSchema,
      streams,
    },
    "POST /edits": { summary: "Rewrite a text by an instruction", body: editSchema, streams },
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
  },
  "llama.cpp": {
    "POST /completion": { summary: "Continue a text, with no template", body: llamaCppSchema, streams },
    "GET /props": {
      summary: "Show a model's chat template and context",
      query: z.object({ model: z.string().optional() }),
    },
  },
};
