// What a revision's templates make of a request's input.
import { LRUCache } from "lru-cache";
import { KIND_NAMES } from "../../checkpoint/summary.js";
import { PaddockError } from "../../errors/errors.js";
import { defined } from "../../input/validation.js";
import { type Conversation, promptText, toConversation } from "../../prompt/conversation.js";
import { renderWithoutBrackets } from "../../prompt/fence.js";
import { promptData, SlotTemplate } from "../../prompt/go/slots.js";
import { type ReplyShape, shapeOf } from "../../prompt/grammar/shape.js";
import type { GenerationParams } from "../../protocol/parameters.js";
import type { PromptInput } from "../../protocol/worker.js";
import { isOnGrpc, type Member } from "../models/model.js";
import type { SingleRevision } from "../models/revision.js";
import type { ReplyRequest } from "./request.js";

/** A grammar takes a while to compile. */
const shapes = new LRUCache<string, ReplyShape>({ max: 64, memoMethod: (gbnf) => shapeOf({ gbnf }) as ReplyShape });

function chatInput(revision: SingleRevision, conversation: Conversation, { thinking }: GenerationParams): PromptInput {
  const { formatter, systemPrompt } = revision;
  const options = {
    ...revision.templateOptions,
    ...defined({ enable_thinking: thinking }),
    ...conversation.templateOptions,
  };
  // A Go template places the system prompt itself.
  const memory = conversation.memory ?? (formatter !== "auto" && "slots" in formatter ? undefined : systemPrompt);
  const templateOptions = Object.keys(options).length > 0 ? options : undefined;
  return { kind: "chat", conversation: { ...conversation, memory, templateOptions }, formatter };
}

export function inputFor(member: Member, { input }: ReplyRequest, params: GenerationParams): PromptInput {
  const { name, revision } = member;
  if (revision.kind !== "language" && !isOnGrpc(member)) {
    throw new PaddockError(
      "invalid_request",
      `${name} is ${KIND_NAMES[revision.kind]}, and cannot write replies. Name a language model.`,
    );
  }
  if (input.kind === "chat") return chatInput(revision, input.conversation, params);
  if (input.kind === "tokens") return input;
  const [slot, Instruction] =
    input.kind === "edit" ? (["edit", input.instruction] as const) : (["completion", ""] as const);
  const source = input.kind === "text" && input.isRaw ? undefined : revision.slots?.[slot];
  if (source) {
    const given = { Input: input.text, Instruction };
    const render = (fields: typeof given): string =>
      new SlotTemplate(slot, source).render(promptData({ ...fields, SystemPrompt: revision.systemPrompt ?? "" }));
    if (input.kind === "text") return { kind: "text", text: render(given) };
    const segments = renderWithoutBrackets(given, render);
    return { kind: "text", text: promptText(segments), segments };
  }
  if (input.kind === "text") return { kind: "text", text: input.text };
  return chatInput(
    revision,
    toConversation([{ role: "user", content: `${Instruction}\n\n${input.text}`.trim() }]),
    params,
  );
}

export function shapeFor(
  { grammar, mustCall }: SingleRevision,
  { shape, input }: ReplyRequest,
): ReplyShape | undefined {
  if (!shape?.calls) return shape ?? (grammar === undefined ? undefined : shapes.memo(grammar));
  // A model that had to call again after a result would never answer.
  const hasResult = input.kind === "chat" && input.conversation.messages.at(-1)?.role === "tool";
  return mustCall && !hasResult ? { ...shape, calls: { ...shape.calls, isRequired: true } } : shape;
}
