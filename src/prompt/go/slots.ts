// LocalAI's template slots, and the data that each is given.
import { PaddockError } from "../../errors/errors.js";
import type { Tool } from "../conversation.js";
import { TemplateError } from "./lexer.js";
import { GoTemplate } from "./template.js";
import { fromJson, StringMap, Struct, type Value } from "./values.js";

export const SLOTS = ["chat", "chat_message", "completion", "edit", "function"] as const;
export type SlotName = (typeof SLOTS)[number];

export interface TemplateSource {
  text: string;
  /** For messages: its file, and the line of that file on which it begins. */
  file: string;
  firstLine: number;
}

const PROMPT_DATA = {
  SystemPrompt: "",
  SuppressSystemPrompt: false as boolean,
  Input: "",
  Instruction: "",
  Functions: [] as Value[],
  MessageIndex: 0n,
  ReasoningEffort: "",
  Metadata: new StringMap(),
};
const MESSAGE_DATA = {
  SystemPrompt: "",
  Role: "",
  RoleName: "",
  FunctionName: "",
  Content: "",
  MessageIndex: 0n,
  Function: false as boolean,
  FunctionCall: null as Value,
  LastMessage: false as boolean,
};

export const promptData = (fields: Partial<typeof PROMPT_DATA>): Struct =>
  new Struct("a prompt", { ...PROMPT_DATA, ...fields });
export const messageData = (fields: Partial<typeof MESSAGE_DATA>): Struct =>
  new Struct("a message", { ...MESSAGE_DATA, ...fields });

export const functionData = ({ name, description = "", strict = false, parameters }: Tool): Struct =>
  new Struct(
    "a function",
    { Name: name, Description: description, Strict: strict, Parameters: fromJson(parameters) },
    { Name: "name", Description: "description", Strict: "strict", Parameters: "parameters" },
  );

/** A template in its slot, whose errors name its file and line. */
export class SlotTemplate {
  private readonly template: GoTemplate;

  constructor(
    private readonly slot: SlotName,
    private readonly source: TemplateSource,
  ) {
    this.template = this.explained(() => new GoTemplate(source.text));
  }

  render(data: Struct): string {
    return this.explained(() => this.template.render(data));
  }

  /** Refuses a field that the slot does not have, before any request meets it. */
  check(): void {
    const isMessage = this.slot === "chat_message";
    const [own, other] = isMessage ? [MESSAGE_DATA, PROMPT_DATA] : [PROMPT_DATA, MESSAGE_DATA];
    const unknown = this.template.fields().find(({ name }) => !Object.hasOwn(own, name));
    if (!unknown) return;
    const problem = Object.hasOwn(other, unknown.name)
      ? `it uses .${unknown.name}, which belongs to the ${isMessage ? "chat" : "chat_message"} slot, so it is in the wrong slot`
      : `there is no field .${unknown.name}; this slot has .${Object.keys(own).join(" .")}`;
    throw this.failure(new TemplateError(unknown.line, problem));
  }

  private explained<T>(work: () => T): T {
    try {
      return work();
    } catch (error) {
      throw error instanceof TemplateError ? this.failure(error) : error;
    }
  }

  private failure({ line, problem }: TemplateError): PaddockError {
    const { file, firstLine } = this.source;
    return new PaddockError(
      "invalid_config",
      `${file}, line ${firstLine + line - 1}, the ${this.slot} template: ${problem}. Correct it.`,
    );
  }
}
