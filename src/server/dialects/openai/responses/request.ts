import { z } from "zod";
import { LIMITS } from "../../../../input/limits.js";
import { isRecord } from "../../../../input/text.js";
import { boundedArray, defined } from "../../../../input/validation.js";
import type { Message } from "../../../../prompt/conversation.js";
import type { Format } from "../../../../prompt/grammar/shape.js";
import type { ReplyRequest } from "../../../chat/request.js";
import { extensionFields, extensionsOf } from "../../../http/requests.js";
import { ANY_OBJECT, chatInputOf, functionFields, toolList, toolName, toTool } from "../../chat-input.js";
import { jsonObject, nameField, schemaField, textContent, unsupported } from "../../fields.js";
import { samplerFields, samplerParams } from "../../sampler-fields.js";

const text = textContent("input_text", "output_text", "text", "refusal");
export const itemSchema = z.preprocess(
  (item) => (isRecord(item) ? { ...item, type: item.type ?? "message" } : item),
  z.discriminatedUnion(
    "type",
    [
      z.object({
        type: z.literal("message"),
        role: z.enum(["user", "assistant", "system", "developer"]),
        content: text,
      }),
      z.object({ type: z.literal("function_call"), call_id: nameField, name: toolName, arguments: z.string() }),
      z.object({ type: z.literal("function_call_output"), call_id: nameField, output: text }),
      z.object({ type: z.literal("reasoning") }),
    ],
    "must be message, function_call, function_call_output or reasoning",
  ),
);
export type ResponseItem = z.infer<typeof itemSchema>;

const formatSchema = z.discriminatedUnion("type", [
  z.object({ type: z.enum(["text", "json_object"]) }),
  z.looseObject({ type: z.literal("json_schema"), schema: schemaField }),
]);

export const responseSchema = z.object({
  model: z.string().nullish(),
  input: z.preprocess(
    (input) => (typeof input === "string" ? [{ role: "user", content: input }] : input),
    boundedArray(itemSchema, 1, LIMITS.messages),
  ),
  instructions: z.string().nullish(),
  previous_response_id: nameField.nullish(),
  stream: z.boolean().nullish(),
  background: z.boolean().nullish(),
  truncation: z.enum(["auto", "disabled"]).nullish(),
  tools: toolList(z.object({ type: z.literal("function", "only function tools are supported"), ...functionFields })),
  tool_choice: z
    .union([z.enum(["none", "auto", "required"]), z.object({ type: z.literal("function"), name: toolName })])
    .nullish(),
  parallel_tool_calls: z.boolean().nullish(),
  text: z.object({ format: formatSchema.nullish() }).nullish(),
  reasoning: z.object({ effort: nameField.nullish() }).nullish(),
  metadata: jsonObject.nullish(),
  conversation: unsupported(),
  prompt: unsupported(),
  ...samplerFields,
  ...extensionFields,
});
export type ResponseBody = z.infer<typeof responseSchema>;

/** A call joins the assistant's message before it, as in a chat. */
function messagesOf(items: readonly ResponseItem[]): Message[] {
  const messages: Message[] = [];
  for (const item of items) {
    if (item.type === "message") {
      messages.push({ role: item.role === "developer" ? "system" : item.role, content: item.content });
    }
    if (item.type === "function_call_output") {
      messages.push({ role: "tool", content: item.output, callId: item.call_id });
    }
    if (item.type !== "function_call") continue;
    if (messages.at(-1)?.role !== "assistant") messages.push({ role: "assistant", content: "" });
    ((messages.at(-1) as Message).calls ??= []).push({ id: item.call_id, name: item.name, arguments: item.arguments });
  }
  return messages;
}

function formatOf({ text }: ResponseBody): Format | undefined {
  const format = text?.format;
  if (format?.type === "json_schema") return { schema: format.schema };
  return format?.type === "json_object" ? ANY_OBJECT : undefined;
}

/** `items` are the body's, after those of the responses before it. */
export function responseRequestOf(body: ResponseBody, items: readonly ResponseItem[]): ReplyRequest {
  return {
    ...chatInputOf({
      system: body.instructions,
      messages: messagesOf(items),
      tools: body.tools?.map(toTool),
      choice: body.tool_choice,
      isParallel: body.parallel_tool_calls,
      format: formatOf(body),
      continues: false,
      templateOptions: defined({ reasoning_effort: body.reasoning?.effort, metadata: body.metadata }),
    }),
    // Here this key counts the thought too.
    params: { ...samplerParams(body), max_output_tokens: null },
    maxTokens: body.max_output_tokens,
    truncates: body.truncation === "auto",
    stream: Boolean(body.stream ?? body.background),
    ...extensionsOf(body),
  };
}
