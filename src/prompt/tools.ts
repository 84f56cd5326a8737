// Tools for a model whose template has no place for them: they become part of the messages.
import { parseJsonOr } from "../input/text.js";
import { CALL_END, CALL_START } from "../reply/markers.js";
import type { CallSyntax, Conversation, Message, Tool, ToolCall } from "./conversation.js";

/** The syntax that most open models have been trained on. */
export const TAGGED: CallSyntax = { isTagged: true, argumentsKey: "arguments" };

export const argumentsOf = (call: ToolCall): unknown => parseJsonOr(call.arguments || "{}", call.arguments);

const spell = (call: ToolCall): string =>
  `${CALL_START}\n{"name": ${JSON.stringify(call.name)}, "arguments": ${JSON.stringify(argumentsOf(call))}}\n${CALL_END}`;

export const callsAsText = (messages: readonly Message[]): Message[] =>
  messages.map(({ calls = [], callId, ...message }) =>
    message.role === "tool" && (callId ?? message.name) !== undefined
      ? { role: "user", content: `<tool_response>\n${message.content}\n</tool_response>` }
      : { ...message, content: [message.content, ...calls.map(spell)].filter(Boolean).join("\n") },
  );

const instructionsFor = (tools: readonly Tool[]): string =>
  [
    "You can call these functions:",
    "<tools>",
    ...tools.map(({ name, description, parameters }) => JSON.stringify({ name, description, parameters })),
    "</tools>",
    "When one of them would help, reply with a call in exactly this form:",
    CALL_START,
    '{"name": "the function\'s name", "arguments": {"an argument\'s name": "its value"}}',
    CALL_END,
    "When none would, or you have its result, answer in plain words.",
  ].join("\n");

export function toolsAsText({ tools, ...conversation }: Conversation): Conversation {
  const { memory, messages } = conversation;
  return {
    ...conversation,
    memory: tools ? [memory, instructionsFor(tools)].filter(Boolean).join("\n\n") : memory,
    messages: callsAsText(messages),
  };
}
