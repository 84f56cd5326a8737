import { TemplateError, type Token, tokenize } from "./lexer.js";
import type { Value } from "./values.js";

/** Real templates nest five deep, and an `else if` counts as a level. */
const MAX_NESTING = 100;
/** In one scope, which is searched at each use. Real templates have a dozen. */
const MAX_VARIABLES = 1000;

/** `fields` are looked up in turn on what the rest gives. */
export type Operand = { fields: string[] } & (
  | { kind: "constant"; value: Value }
  | { kind: "dot" }
  | { kind: "variable" | "function"; name: string }
  | { kind: "pipeline"; pipeline: Pipeline }
);

export interface Pipeline {
  line: number;
  variables: string[];
  /** `=` rather than `:=`. */
  isAssignment: boolean;
  commands: Operand[][];
}

export interface Branching {
  kind: "if" | "with" | "range";
  pipeline: Pipeline;
  body: Node[];
  otherwise: Node[];
}

export type Node =
  | string
  | Branching
  | { kind: "action"; pipeline: Pipeline }
  | { kind: "template"; name: string; pipeline: Pipeline }
  | { kind: "break" | "continue" };

export interface Template {
  body: Node[];
  defined: Map<string, Node[]>;
}

const CONSTANTS = new Map(Object.entries({ true: true, false: false, nil: null }));
const SIGNS = [":=", "=", ","];

class Parser {
  readonly defined = new Map<string, Node[]>();
  /** Those of `defined` that are more than white space. */
  private readonly filled = new Set<string>();
  private at = 0;
  private depth = 0;
  private scope = { variables: ["$"], isInRange: false };

  constructor(
    private readonly tokens: Token[],
    private readonly isFunction: (name: string) => boolean,
  ) {}

  whole(): Node[] {
    const nodes = this.list();
    if (this.peek()) this.fail(`it has an unexpected {{${this.peek(1)?.text}}}`);
    return nodes;
  }

  /** Up to an `else` or an `end`. */
  private list(): Node[] {
    const nodes: Node[] = [];
    for (let token; (token = this.peek());) {
      if (token.kind !== "text" && ["else", "end"].includes(this.peek(1)?.text ?? "")) break;
      this.at++;
      nodes.push(token.kind === "text" ? token.text : this.nested(() => this.action()));
    }
    return nodes;
  }

  private action(): Node {
    const keyword = this.take("if", "with", "range", "break", "continue", "define", "template", "block");
    if (keyword === "if" || keyword === "with" || keyword === "range") return this.branching(keyword);
    if (keyword === "break" || keyword === "continue") {
      if (!this.scope.isInRange) this.fail(`it has {{${keyword}}} outside {{range}}`);
      this.close();
      return { kind: keyword };
    }
    if (!keyword) return { kind: "action", pipeline: this.closedPipeline(1) };
    const name = this.tokens[this.at++]?.value;
    if (typeof name !== "string") this.fail(`${keyword} needs a quoted name`);
    if (keyword === "define" && this.depth > 1) this.fail("it has {{define}} inside another action");
    const hasData = keyword === "block" || (keyword === "template" && this.peek()?.kind !== "close");
    const pipeline = hasData
      ? this.pipeline(1)
      : { line: this.line(), variables: [], isAssignment: false, commands: [] };
    this.close();
    if (keyword !== "template") this.definition(name);
    return keyword === "define" ? "" : { kind: "template", name, pipeline };
  }

  private definition(name: string): void {
    const outer = this.scope;
    this.scope = { variables: ["$"], isInRange: false };
    const body = this.list();
    this.end();
    this.scope = outer;
    const isBlank = body.every((node) => typeof node === "string" && node.trim() === "");
    if (!this.filled.has(name)) this.defined.set(name, body);
    else if (!isBlank) this.fail(`it defines "${name}" twice`);
    if (!isBlank) this.filled.add(name);
  }

  private branching(kind: Branching["kind"]): Branching {
    const outer = this.scope;
    this.scope = { variables: [...outer.variables], isInRange: outer.isInRange || kind === "range" };
    const [pipeline, body] = [this.closedPipeline(kind === "range" ? 2 : 1), this.list()];
    this.scope.isInRange = outer.isInRange;
    const hasElse = this.peek(1)?.text === "else";
    if (hasElse) this.at += 2;
    const isChained = hasElse && kind !== "range" && this.take(kind);
    if (hasElse && !isChained) this.close();
    const otherwise = isChained ? [this.nested(() => this.branching(kind))] : hasElse ? this.list() : [];
    if (!isChained) this.end();
    this.scope = outer;
    return { kind, pipeline, body, otherwise };
  }

  private closedPipeline(maxVariables: number): Pipeline {
    const pipeline = this.pipeline(maxVariables);
    this.close();
    return pipeline;
  }

  private pipeline(maxVariables: number): Pipeline {
    const [line, variables] = [this.line(), [] as string[]];
    let sign: string | undefined;
    const declares = (): boolean => this.peek()?.kind === "variable" && SIGNS.includes(this.peek(1)?.text ?? "");
    while (declares() && (sign ?? ",") === ",") {
      variables.push(this.tokens[this.at++]?.text as string);
      sign = this.take(...SIGNS);
    }
    if (variables.length > maxVariables || sign === ",") this.fail("it declares too many variables");
    for (const name of variables) if (!this.scope.variables.includes(name)) this.scope.variables.push(name);
    if (this.scope.variables.length > MAX_VARIABLES) this.fail(`it has more than ${MAX_VARIABLES} variables`);
    const commands = [this.command()];
    while (this.take("|") && this.peek()?.kind !== "close" && this.peek()?.text !== ")") {
      const command = this.command();
      const [{ kind, fields }] = command as [Operand];
      if (kind === "constant" || (kind === "dot" && fields.length === 0)) {
        this.fail("it pipes into what is no function");
      }
      commands.push(command);
    }
    return { line, variables, isAssignment: sign === "=", commands };
  }

  private command(): Operand[] {
    const operands: Operand[] = [];
    for (let token; (token = this.peek()) && token.kind !== "close" && token.text !== "|" && token.text !== ")";) {
      if (operands.length > 0 && !token.isSpaced) this.fail(`it has an unexpected ${token.text.slice(0, 40)}`);
      const operand = this.term(this.tokens[this.at++] as Token);
      for (let next; (next = this.peek()) && next.kind === "field" && !next.isSpaced; this.at++) {
        if (operand.kind === "constant" || token.text === ".") this.fail(`it has an unexpected ${next.text}`);
        operand.fields.push(next.text.slice(1));
      }
      operands.push(operand);
    }
    return operands.length > 0 ? operands : this.fail("it has an action with no value");
  }

  private term({ kind, text, value }: Token): Operand {
    if (kind === "constant" || CONSTANTS.has(text)) {
      return { kind: "constant", value: value ?? CONSTANTS.get(text), fields: [] };
    }
    if (kind === "field" || text === ".") return { kind: "dot", fields: kind === "field" ? [text.slice(1)] : [] };
    if (kind === "variable") {
      if (!this.scope.variables.includes(text)) this.fail(`the variable ${text} is not defined`);
      return { kind, name: text, fields: [] };
    }
    if (kind === "word") {
      if (!this.isFunction(text)) this.fail(`the function "${text.slice(0, 40)}" is not defined`);
      return { kind: "function", name: text, fields: [] };
    }
    if (text !== "(") this.fail(`it has an unexpected ${text}`);
    const pipeline = this.nested(() => this.pipeline(1));
    return this.take(")") ? { kind: "pipeline", pipeline, fields: [] } : this.fail('it has a "(" that is not closed');
  }

  private nested<T>(parse: () => T): T {
    if (++this.depth > MAX_NESTING) this.fail(`it nests more than ${MAX_NESTING} deep`);
    const result = parse();
    this.depth--;
    return result;
  }

  private end(): void {
    if (this.peek(1)?.text !== "end") this.fail("it lacks an {{end}}");
    this.at += 2;
    this.close();
  }

  private close(): void {
    if (this.peek()?.kind !== "close") this.fail(`it has an unexpected ${this.peek()?.text.slice(0, 40)}`);
    this.at++;
  }

  private take<Text extends string>(...texts: Text[]): Text | undefined {
    const text = texts.find((each) => each === this.peek()?.text);
    if (text) this.at++;
    return text;
  }

  private peek(ahead = 0): Token | undefined {
    return this.tokens[this.at + ahead];
  }

  private line(): number {
    return (this.peek() ?? this.tokens.at(-1))?.line ?? 1;
  }

  private fail(problem: string): never {
    throw new TemplateError(this.line(), problem);
  }
}

export function parse(source: string, isFunction: (name: string) => boolean): Template {
  const parser = new Parser(tokenize(source), isFunction);
  return { body: parser.whole(), defined: parser.defined };
}
