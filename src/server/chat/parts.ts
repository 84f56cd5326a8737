import { randomBytes } from "node:crypto";
import { PaddockError } from "../../errors/errors.js";
import type { Tool, ToolCall } from "../../prompt/conversation.js";
import { checkJson } from "../../prompt/grammar/schema-check.js";
import { type Part, type PartsOptions, ReplyParts } from "../../reply/parts.js";
import type { Ask } from "./plan.js";
import type { Reply, ReplyEvent } from "./reply.js";

/** The grammar keeps to most of a tool's schema, and this checks the rest. */
function warningsFor(calls: readonly ToolCall[], tools: readonly Tool[]): string[] {
  return calls.flatMap((call) => {
    const tool = tools.find(({ name }) => name === call.name) as Tool;
    const violation = checkJson(tool.parameters, call.arguments);
    if (!violation) return [];
    const message = `The model's arguments for ${tool.name} break its schema (${violation}).`;
    if (tool.strict) {
      throw new PaddockError("invalid_tool_call", `${message} Send the request again, or simplify the schema.`);
    }
    return [message];
  });
}

async function* sorted(
  events: Reply["events"],
  options: PartsOptions,
  tools: readonly Tool[],
): AsyncGenerator<ReplyEvent> {
  const readers: { parts: ReplyParts; calls: ToolCall[] }[] = [];
  const warnings: string[] = [];
  for await (const event of events) {
    if (event.type !== "text" && event.type !== "finished") {
      yield event.type === "summary" ? { ...event, warnings: [...(event.warnings ?? []), ...warnings] } : event;
      continue;
    }
    const { candidate } = event;
    const { parts, calls } = (readers[candidate] ??= { parts: new ReplyParts(options), calls: [] });
    const tokens = event.type === "text" ? [...event.tokens] : [];
    const eventOf = (part: Part): ReplyEvent => {
      if (part.type === "call") {
        const call = { id: `call_${randomBytes(12).toString("hex")}`, name: part.name };
        return { type: "call", candidate, index: calls.push({ ...call, arguments: "" }) - 1, ...call };
      }
      const { type, text } = part;
      if (type === "content") return { type: "text", candidate, text, tokens: tokens.splice(0) };
      if (type === "reasoning") return { type, candidate, text };
      (calls.at(-1) as ToolCall).arguments += text;
      return { type, candidate, index: calls.length - 1, text };
    };
    yield* (event.type === "text" ? parts.push(event.text) : parts.end()).map(eventOf);
    if (tokens.length > 0) yield { type: "text", candidate, text: "", tokens };
    if (event.type !== "finished") continue;
    if (event.reason === "stop") warnings.push(...warningsFor(calls, tools));
    yield event;
  }
}

/** Takes a chat reply's reasoning and calls out of its text. */
export function withParts(reply: Reply, { input, shape }: Ask, { keepsThoughts = false } = {}): Reply {
  if (input.kind !== "chat") return reply;
  const { tools = [], opening } = input.conversation;
  const { reasoning, calls } = reply.accepted.syntax ?? {};
  const options: PartsOptions = {
    // Models think under templates that say nothing of it.
    reasoning:
      keepsThoughts && !calls ? undefined : (reasoning ?? (shape?.content || opening ? undefined : "possible")),
    calls: calls && { ...calls, names: tools.map(({ name }) => name) },
  };
  return { ...reply, events: sorted(reply.events, options, tools) };
}
