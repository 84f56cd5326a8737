import { invalid } from "../../errors/errors.js";
import { BARE_CALL_START, CALL_END, CALL_START, THOUGHT_END, THOUGHT_START } from "../../reply/markers.js";
import type { CallSyntax, Tool } from "../conversation.js";
import { parseGbnf } from "./gbnf.js";
import { anyOf, type Expression, type Grammar, optional, repeated, type Rules, textUpTo } from "./grammar.js";
import { compileSchemas } from "./json-schema.js";
import { COLON, COMMA, SPACE, STRING, within } from "./json-text.js";
import { Matcher } from "./matcher.js";
import { ANY_CHARACTER, characters, complement } from "./ranges.js";
import type { Schema } from "./schema-keywords.js";

/** A small model that may call again often does so without end. */
const MAX_PARALLEL_CALLS = 8;

/** What a reply must look like, whichever model writes it. */
export interface ReplyShape {
  rules: Rules;
  /** Of its content; absent for any text. */
  content?: Expression;
  /** What `content` was compiled from, for a back end that takes no grammar. */
  schema?: Schema;
  calls?: { functions: [name: string, parameters: Expression][]; isRequired: boolean; isParallel?: boolean };
}

/** What the model's template makes of a chat. */
export interface ReplySyntax {
  /** "open" when the prompt ends inside a thought. */
  reasoning?: "open" | "possible";
  calls?: CallSyntax;
}

export type Format = { schema: Schema } | { gbnf: string };

export interface ToolUse {
  tools: Tool[];
  choice: "auto" | "required" | { name: string };
  isParallel?: boolean;
}

function callable({ tools, choice }: ToolUse): Tool[] {
  if (typeof choice === "string") return tools;
  const chosen = tools.filter(({ name }) => name === choice.name);
  if (chosen.length > 0) return chosen;
  throw invalid(`tool_choice names ${choice.name.slice(0, 128)}, which is not among the tools. Add it.`);
}

/** It throws if the format cannot be enforced. */
export function shapeOf(format: Format | undefined, use?: ToolUse): ReplyShape | undefined {
  if (!format && !use) return undefined;
  const tools = use ? callable(use) : [];
  const { roots, rules } = compileSchemas([
    ...tools.map(({ name, parameters }) => ({
      schema: { type: "object", ...parameters },
      what: `the tool ${name}`,
      isLenient: true,
    })),
    ...(format && "schema" in format ? [{ schema: format.schema, what: "response_format", isLenient: false }] : []),
  ]);
  const gbnf = format && "gbnf" in format ? parseGbnf(format.gbnf) : undefined;
  const shape: ReplyShape = {
    rules: { ...rules, ...gbnf?.rules },
    content: gbnf?.root ?? roots[tools.length],
    schema: format && "schema" in format ? format.schema : undefined,
    calls: use && {
      functions: tools.map(({ name }, index) => [name, roots[index] as Expression]),
      isRequired: use.choice !== "auto",
      isParallel: typeof use.choice === "string" && use.isParallel,
    },
  };
  // Refuses a grammar that begins with itself, before any model is loaded.
  if (shape.content) new Matcher({ root: shape.content, rules: shape.rules });
  return shape;
}

function callOf(functions: [string, Expression][], argumentsKey: string): Expression {
  const key = `"${argumentsKey}"`;
  const options = functions.map(([name, parameters]) => [JSON.stringify(name), COMMA, key, COLON, parameters]);
  return [BARE_CALL_START, COLON, anyOf(...options), SPACE, "}"];
}

/** Any text that does not begin as a call does. */
const NO_BARE_CALL = anyOf(
  ...[...BARE_CALL_START].map((next, length) => [
    BARE_CALL_START.slice(0, length),
    optional([complement(characters(next)), repeated(ANY_CHARACTER)]),
  ]),
);

function withCalls({ content, calls }: ReplyShape, syntax: CallSyntax): Grammar {
  const { isTagged, argumentsKey, answerName } = syntax;
  const { functions, isRequired, isParallel = syntax.isParallel } = calls as NonNullable<ReplyShape["calls"]>;
  const call = { rule: "#call" };
  const start = isTagged ? [CALL_START, SPACE] : "";
  const end = isTagged ? [SPACE, CALL_END] : "";
  const rest = [call, end, repeated([SPACE, start, call, end], 0, isParallel ? MAX_PARALLEL_CALLS - 1 : 0)];
  const rules = { [call.rule]: callOf(functions, argumentsKey) };
  if (isRequired || content) return { root: anyOf([start, rest], ...(content && !isRequired ? [content] : [])), rules };
  if (answerName) {
    const answer = callOf([[answerName, within("{}", ['"message"', COLON, STRING])]], argumentsKey);
    return { root: syntax.mustAnswer ? answer : anyOf(rest, answer), rules };
  }
  if (!isTagged) return { root: anyOf(rest, NO_BARE_CALL), rules };
  return { root: { rule: "#prose0" }, rules: { ...rules, ...textUpTo("#prose", CALL_START, [SPACE, rest], true) } };
}

/** The whole reply's grammar, with room for a thought before it. */
export function grammarOf(shape: ReplyShape, { reasoning, calls }: ReplySyntax = {}): Grammar {
  const body =
    shape.calls && calls ? withCalls(shape, calls) : { root: shape.content ?? repeated(ANY_CHARACTER), rules: {} };
  const rules = { ...shape.rules, ...body.rules };
  if (!reasoning) return { root: body.root, rules };
  const thought = { rule: "#thought0" };
  return {
    root: reasoning === "open" ? thought : anyOf(body.root, [THOUGHT_START, thought]),
    rules: { ...rules, ...textUpTo("#thought", THOUGHT_END, [repeated("\n", 0, 2), body.root], false) },
  };
}
