// What a model's own settings make of a request's input.
import { PaddockError } from "../../errors/errors.js";
import { KIND_NAMES } from "../../checkpoint/summary.js";
import { type Conversation, promptText, toConversation } from "../../prompt/conversation.js";
import { renderWithoutBrackets } from "../../prompt/fence.js";
import { type FormatterChoice, resolveFormatter } from "../../prompt/formatter.js";
import { promptData, SlotTemplate } from "../../prompt/go/slots.js";
import type { ReplyShape } from "../../prompt/grammar/shape.js";
import type { PromptInput } from "../../protocol/worker.js";
import { isOnGrpc, type Member } from "../models/models.js";
import type { Ask } from "./plan.js";

function chatInput(
  { recipe: { generator, local } }: Member,
  conversation: Conversation,
  choice?: FormatterChoice | null,
): PromptInput {
  const formatter = (choice == null && local?.formatter) || resolveFormatter(choice, generator.formatter);
  if (!local) return { kind: "chat", conversation, formatter };
  const templateOptions = { ...local.templateOptions, ...conversation.templateOptions };
  // A Go template places the system prompt itself.
  const memory = conversation.memory ?? (formatter === local.formatter ? undefined : local.systemPrompt || undefined);
  return { kind: "chat", conversation: { ...conversation, memory, templateOptions }, formatter };
}

export function inputFor(member: Member, { input }: Ask): PromptInput {
  const { local } = member.recipe;
  if (local && local.kind !== "language" && !isOnGrpc({ members: [member] })) {
    throw new PaddockError(
      "invalid_request",
      `${member.name} is ${KIND_NAMES[local.kind]}, and cannot write replies. Name a language model.`,
    );
  }
  if (input.kind === "chat") return chatInput(member, input.conversation, input.formatter);
  if (input.kind === "tokens") return input;
  const [slot, Instruction] =
    input.kind === "edit" ? (["edit", input.instruction] as const) : (["completion", ""] as const);
  const source = input.kind === "text" && input.isRaw ? undefined : local?.slots[slot];
  if (source) {
    const given = { Input: input.text, Instruction };
    const render = (fields: typeof given): string =>
      new SlotTemplate(slot, source).render(promptData({ ...fields, SystemPrompt: local?.systemPrompt ?? "" }));
    if (input.kind === "text") return { kind: "text", text: render(given) };
    const segments = renderWithoutBrackets(given, render);
    return { kind: "text", text: promptText(segments), segments };
  }
  if (input.kind === "text") return { kind: "text", text: input.text };
  return chatInput(member, toConversation([{ role: "user", content: `${Instruction}\n\n${input.text}`.trim() }]));
}

export function shapeFor({ recipe: { local } }: Member, { shape, input }: Ask): ReplyShape | undefined {
  if (!shape?.calls) return shape ?? local?.shape;
  // A model that had to call again after a result would never answer.
  const hasResult = input.kind === "chat" && input.conversation.messages.at(-1)?.role === "tool";
  return local?.mustCall && !hasResult ? { ...shape, calls: { ...shape.calls, isRequired: true } } : shape;
}
