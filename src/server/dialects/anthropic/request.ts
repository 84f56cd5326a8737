import { z } from "zod";
import { LIMITS } from "../../../input/limits.js";
import { boundedArray, defined, integerIn } from "../../../input/validation.js";
import type { Message, ToolCall } from "../../../prompt/conversation.js";
import type { ReplyRequest } from "../../chat/request.js";
import { extensionFields, extensionsOf } from "../../http/requests.js";
import { chatInputOf, toolList, toolName, toTool } from "../chat-input.js";
import { jsonObject, nameField, NO_IMAGES, schemaField, textContent } from "../fields.js";
import { samplerFields, samplerParams, stopField } from "../sampler-fields.js";

const text = textContent("text");
const blockSchema = z.discriminatedUnion(
  "type",
  [
    z.object({ type: z.literal("text"), text: z.string() }),
    z.object({ type: z.literal("tool_use"), id: nameField, name: toolName, input: z.unknown() }),
    z.object({
      type: z.literal("tool_result"),
      tool_use_id: nameField,
      content: text.nullish(),
      is_error: z.boolean().nullish(),
    }),
    z.object({ type: z.enum(["thinking", "redacted_thinking"]) }),
  ],
  NO_IMAGES,
);

/** Each result is a message of its own, before the rest. */
const messageSchema = z
  .object({
    role: z.enum(["user", "assistant", "system"]),
    content: z.preprocess(
      (content) => (typeof content === "string" ? [{ type: "text", text: content }] : content),
      boundedArray(blockSchema, 0, LIMITS.contentParts),
    ),
  })
  .transform(({ role, content: blocks }): Message[] => {
    const results: Message[] = [];
    const calls: ToolCall[] = [];
    for (const block of blocks) {
      if (block.type === "tool_result") {
        const content = (block.is_error ? "Error: " : "") + (block.content ?? "");
        results.push({ role: "tool", callId: block.tool_use_id, content });
      } else if (block.type === "tool_use") {
        calls.push({ id: block.id, name: block.name, arguments: JSON.stringify(block.input ?? {}) });
      }
    }
    const content = blocks.flatMap((block) => (block.type === "text" ? [block.text] : [])).join("\n");
    if (results.length > 0 && !content) return results;
    return [...results, { role, content, ...(calls.length > 0 && { calls }) }];
  });

const formatSchema = z.object({ type: z.literal("json_schema"), schema: schemaField }).nullish();
const parallel = { disable_parallel_tool_use: z.boolean().nullish() };

export const messagesSchema = z.object({
  model: z.string().nullish(),
  messages: boundedArray(messageSchema, 1, LIMITS.messages),
  system: text.nullish(),
  max_tokens: integerIn(1, LIMITS.tokens).nullish(),
  stop_sequences: stopField,
  stream: z.boolean().nullish(),
  tools: toolList(
    z.object({
      type: z.literal("custom", "only your own tools are supported").nullish(),
      name: toolName,
      description: z.string().nullish(),
      input_schema: jsonObject,
      strict: z.boolean().nullish(),
    }),
  ),
  tool_choice: z
    .discriminatedUnion("type", [
      z.object({ type: z.enum(["auto", "any", "none"]), ...parallel }),
      z.object({ type: z.literal("tool"), name: toolName, ...parallel }),
    ])
    .nullish(),
  output_config: z.object({ format: formatSchema, effort: nameField.nullish() }).nullish(),
  output_format: formatSchema,
  metadata: z.object({ user_id: extensionFields.user }).nullish(),
  ...samplerFields,
  ...extensionFields,
});
export type MessagesBody = z.infer<typeof messagesSchema>;

export function messagesRequestOf(body: MessagesBody): ReplyRequest {
  const { system, tool_choice: choice, output_config } = body;
  return {
    ...chatInputOf({
      system,
      messages: body.messages.flat(),
      tools: body.tools?.map((tool) => toTool({ ...tool, parameters: tool.input_schema })),
      choice: choice?.type === "tool" ? { name: choice.name } : choice?.type === "any" ? "required" : choice?.type,
      isParallel: choice?.disable_parallel_tool_use == null ? undefined : !choice.disable_parallel_tool_use,
      format: output_config?.format ?? body.output_format ?? undefined,
      templateOptions: defined({ reasoning_effort: output_config?.effort }),
    }),
    params: samplerParams(body),
    maxTokens: body.max_tokens,
    // Its clients must send a limit, and send one that is meant for far larger models.
    mayShortenReply: true,
    stop: body.stop_sequences,
    stream: body.stream ?? false,
    ...extensionsOf(body),
  };
}
