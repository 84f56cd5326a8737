import { Template } from "@huggingface/jinja";
import { invalid, rootCause, unsupported } from "../errors/errors.js";
import { LIMITS } from "../input/limits.js";
import { inTime, isTimeout } from "../input/time.js";
import { THOUGHT_END } from "../reply/markers.js";
import type { OwnTemplate } from "./builder.js";
import type { CallSyntax, Conversation, Layout, Message, Prompt, TokenCounter } from "./conversation.js";
import { promptText, systemText } from "./conversation.js";
import { renderFenced } from "./fence.js";
import { argumentsOf, callsAsText } from "./tools.js";

export interface SpecialTokens {
  bos: string;
  eos: string;
  /** A global pattern that matches the spelling of any special token. */
  pattern: RegExp;
}

type Scene = Pick<Conversation, "tools" | "templateOptions"> & { isFinished?: boolean };

const PROBE = { name: "probe_tool", description: "probe description", parameters: { type: "object", properties: {} } };
const PROBE_CHAT: Message[] = [
  { role: "user", content: "a" },
  { role: "assistant", content: "", calls: [{ id: "a12345678", name: PROBE.name, arguments: '{"key":1}' }] },
  { role: "tool", content: "probe result", name: PROBE.name, callId: "a12345678" },
];
const PROBE_CALL = /(<tool_call>\s*)?\{"name": ?"probe_tool", ?"(\w+)": ?\{"key"/;

/** As transformers hands a message to a template. */
const forTemplate = ({ calls, callId, ...message }: Message): object => ({
  ...message,
  tool_call_id: callId,
  tool_calls: calls?.map((call) => ({
    id: call.id,
    type: "function",
    function: { name: call.name, arguments: argumentsOf(call) },
  })),
});

/** For templates that insist on strict user and assistant turns, as Mistral's and Gemma's do. */
function alternate(messages: readonly Message[]): Message[] {
  const turns: Message[] = [];
  for (const { role, content } of messages) {
    const speaker = role === "assistant" ? "assistant" : "user";
    const last = turns.at(-1);
    if (last?.role === speaker) last.content += `\n\n${content}`;
    else turns.push({ role: speaker, content });
  }
  return turns[0]?.role === "user" ? turns : [{ role: "user", content: "" }, ...turns];
}

/** A model's own Jinja template. */
export class ChatTemplate implements OwnTemplate {
  readonly mayThink: boolean;
  private readonly template: Template;
  private readonly probes = new Map<string, Prompt>();
  private probed?: { syntax?: CallSyntax };

  constructor(
    source: string,
    private readonly special: SpecialTokens,
  ) {
    this.mayThink = source.includes(THOUGHT_END);
    try {
      this.template = new Template(source);
    } catch (error) {
      throw unsupported(
        `The model's chat template cannot be parsed (${rootCause(error)}). Correct it, or set a formatter such as chatml.`,
      );
    }
  }

  /** Found by having it render a call. Undefined if it ignores tools, or writes them in a way that paddock cannot read. */
  callSyntax(): CallSyntax | undefined {
    if (!this.probed) {
      this.probed = {};
      try {
        const text = promptText(this.run(PROBE_CHAT, { tools: [PROBE] }));
        const [call = "", tag, argumentsKey] = PROBE_CALL.exec(text) ?? [];
        // A bare call is the very start of the reply.
        const isKnown = tag || text.startsWith(promptText(this.run(PROBE_CHAT.slice(0, 1), { tools: [PROBE] })) + call);
        const isWhole = argumentsKey && text.includes(PROBE.description) && text.includes("probe result");
        if (isKnown && isWhole) this.probed.syntax = { isTagged: Boolean(tag), argumentsKey, isParallel: Boolean(tag) };
      } catch {
        // It refuses tools.
      }
    }
    return this.probed.syntax;
  }

  layout(conversation: Conversation, count: TokenCounter, reply?: string): Layout {
    const text = (content: string): number => count([{ text: content, inserted: true }]);
    // The template's own tokens, measured by rendering messages of one token each.
    const overhead = (...roles: Message["role"][]): number => {
      const prompt = this.probes.get(roles.join()) ?? this.render(roles.map((role) => ({ role, content: "a" })));
      this.probes.set(roles.join(), prompt);
      return count(prompt) - roles.length;
    };
    let turnTokens: number | undefined;
    const perTurn = (): number =>
      (turnTokens ??= Math.max(0, Math.ceil((overhead("user", "assistant", "user") - overhead("user")) / 2)));
    const hasSystem = systemText(conversation) !== "";
    const last: Message[] = reply === undefined ? [] : [{ role: "assistant", content: reply }];

    return {
      render: (kept) => {
        const system = systemText(kept);
        const keepsSystem = system !== "" || (kept.memory !== undefined && kept.example === undefined);
        const first: Message[] = keepsSystem ? [{ role: "system", content: system }] : [];
        return this.render([...first, ...kept.messages, ...last], { ...kept, isFinished: reply !== undefined });
      },
      fixedTokens: () => (hasSystem ? overhead("system", "user") : overhead("user")) - perTurn(),
      sectionTokens: (section, content) => text(section === "example" && content ? `\n${content}` : content),
      messageTokens: ({ content }) => perTurn() + text(content),
    };
  }

  private render(messages: readonly Message[], scene: Scene = {}): Prompt {
    try {
      return this.run(messages, scene);
    } catch (refusal) {
      try {
        if (isTimeout(refusal)) throw refusal;
        return this.run(alternate(callsAsText(messages)), scene);
      } catch {
        throw invalid(
          `The model's chat template failed on these messages (${rootCause(refusal)}). Change them, or set a formatter such as chatml.`,
        );
      }
    }
  }

  private run(messages: readonly Message[], { tools, templateOptions, isFinished }: Scene): Prompt {
    const { bos: bos_token, eos: eos_token, pattern } = this.special;
    const data = {
      ...templateOptions,
      messages: messages.map(forTemplate),
      tools: tools?.map(({ name, description = "", parameters }) => ({
        type: "function",
        function: { name, description, parameters },
      })),
    };
    return renderFenced(pattern, data, (given) => {
      const render = (): string =>
        this.template.render({ ...given, add_generation_prompt: !isFinished, bos_token, eos_token });
      const text = inTime(render, LIMITS.templateRenderMs);
      if (text.length <= LIMITS.templateOutputChars) return text;
      throw new Error(`it makes more than ${LIMITS.templateOutputChars} characters`);
    });
  }
}
