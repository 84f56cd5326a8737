import { RenderBudget, requireSize, sizeOf } from "./budget.js";
import { BUILTINS, type GoFunction } from "./builtins.js";
import { TemplateError } from "./lexer.js";
import { type Branching, type Node, type Operand, parse, type Pipeline, type Template } from "./parser.js";
import { show } from "./print.js";
import { SPRIG } from "./sprig.js";
import { isTrue, sortedEntries, Struct, typeOf, type Value } from "./values.js";

const MAX_CALL_DEPTH = 50;

const FUNCTIONS: ReadonlyMap<string, GoFunction> = new Map(Object.entries({ ...SPRIG, ...BUILTINS }));
const isLogical = (name: string): boolean => name === "and" || name === "or";

function fieldOf(receiver: Value, name: string): Value {
  if (receiver === undefined) return undefined;
  if (receiver instanceof Map) return receiver.get(name);
  if (receiver instanceof Struct && Object.hasOwn(receiver.fields, name)) return receiver.fields[name];
  const known = receiver instanceof Struct ? `; it has .${Object.keys(receiver.fields).join(" .")}` : "";
  throw new Error(`there is no field .${name} in ${typeOf(receiver)}${known}`);
}

function* itemsOf(value: Value, variables: number): Generator<[Value, Value]> {
  if (value instanceof Map) yield* sortedEntries(value);
  else if (Array.isArray(value)) for (const [index, item] of value.entries()) yield [BigInt(index), item];
  else if (typeof value === "bigint" && variables < 2) {
    for (let index = 0n; index < value; index++) yield [index, index];
  } else if (value != null) throw new Error(`range cannot go over ${typeOf(value)}`);
}

class Execution {
  output = "";
  line = 1;
  private variables: [name: string, value: Value][] = [];
  private callDepth = 0;

  constructor(
    private readonly template: Template,
    private readonly budget: RenderBudget,
  ) {}

  call(body: Node[], data: Value): void {
    if (++this.callDepth > MAX_CALL_DEPTH) {
      throw new Error(`templates call each other more than ${MAX_CALL_DEPTH} deep`);
    }
    const outer = this.variables;
    this.variables = [["$", data]];
    this.run(body, data);
    this.variables = outer;
    this.callDepth--;
  }

  private run(nodes: Node[], dot: Value): "break" | "continue" | undefined {
    this.budget.step(nodes.length + 1);
    for (const node of nodes) {
      if (typeof node === "string") this.write(node);
      else if (!("pipeline" in node)) return node.kind;
      else if (node.kind === "action") {
        const value = this.evaluate(node.pipeline, dot);
        if (node.pipeline.variables.length === 0) this.write(show(this.read(value) ?? "<no value>"));
      } else if (node.kind === "template") {
        const [data, body] = [this.evaluate(node.pipeline, dot), this.template.defined.get(node.name)];
        if (!body) throw new Error(`the template "${node.name}" is not defined`);
        this.call(body, data);
      } else {
        const { length } = this.variables;
        const jump = this.branch(node, dot);
        this.variables.length = length;
        if (jump) return jump;
      }
    }
    return undefined;
  }

  private branch({ kind, pipeline, body, otherwise }: Branching, dot: Value): ReturnType<Execution["run"]> {
    const value = this.evaluate(pipeline, dot);
    if (kind !== "range") {
      return isTrue(value) ? this.run(body, kind === "with" ? value : dot) : this.run(otherwise, dot);
    }
    const { length } = this.variables;
    let isEmpty = true;
    for (const entry of itemsOf(this.read(value), pipeline.variables.length)) {
      isEmpty = false;
      pipeline.variables.forEach((name, index, names) => (this.slot(name)[1] = entry[2 - names.length + index]));
      const jump = this.run(body, entry[1]);
      this.variables.length = length;
      if (jump === "break") break;
    }
    const jump = isEmpty ? this.run(otherwise, dot) : undefined;
    // In Go, a break in the else branch ends this range and not the one around it.
    return jump === "break" ? undefined : jump;
  }

  private evaluate({ line, variables, isAssignment, commands }: Pipeline, dot: Value): Value {
    this.line = line;
    let piped: [] | [Value] = [];
    for (const command of commands) piped = [this.command(command, dot, piped) ?? undefined];
    for (const name of variables) {
      if (isAssignment) this.slot(name)[1] = piped[0];
      else this.variables.push([name, piped[0]]);
    }
    return piped[0];
  }

  private command([first, ...operands]: Operand[], dot: Value, piped: Value[]): Value {
    const head = first as Operand;
    if (head.kind === "function" && head.fields.length === 0) return this.apply(head.name, operands, dot, piped);
    if (operands.length + piped.length > 0) throw new Error("it gives arguments to what is no function");
    if (head.kind === "constant" && head.value === null) throw new Error("nil is not a command");
    return this.operand(head, dot);
  }

  private apply(name: string, operands: Operand[], dot: Value, piped: Value[]): Value {
    const call = FUNCTIONS.get(name);
    const [count, needed] = [operands.length + piped.length, call?.length ?? 1];
    if (count < needed || (count > needed && call && !call.isVariadic)) {
      throw new Error(
        `${name} takes ${!call || call.isVariadic ? "at least " : ""}${needed} arguments, and got ${count}`,
      );
    }
    const values: Value[] = [];
    for (const operand of operands) {
      const value = this.operand(operand, dot);
      if (!call && isTrue(value) === (name === "or")) return value;
      values.push(value);
    }
    if (!call) return [...values, ...piped].at(-1);
    values.push(...piped);
    const inputChars = values.reduce<number>((sum, value) => sum + sizeOf(value), 0);
    this.budget.spend(name.startsWith("regex") ? Infinity : inputChars);
    let result: Value;
    try {
      // Two values of the largest size may be compared.
      requireSize(inputChars / 2);
      result = call(...values);
      requireSize(sizeOf(result));
    } catch (error) {
      throw new Error(`${name}: ${(error as Error).message}`, { cause: error });
    }
    this.budget.made(result, inputChars);
    return result;
  }

  private operand(operand: Operand, dot: Value): Value {
    this.budget.spend(1 + operand.fields.length);
    const start = (): Value => {
      if (operand.kind === "constant") return operand.value;
      if (operand.kind === "pipeline") return this.evaluate(operand.pipeline, dot);
      if (operand.kind === "dot") return dot;
      return operand.kind === "variable" ? this.slot(operand.name)[1] : this.apply(operand.name, [], dot, []);
    };
    return operand.fields.reduce(fieldOf, start());
  }

  private slot(name: string): [string, Value] {
    const slot = this.variables.findLast(([each]) => each === name);
    if (!slot) throw new Error(`the variable ${name} is not defined`);
    return slot;
  }

  private read(value: Value): Value {
    this.budget.spend(sizeOf(value));
    return value;
  }

  private write(text: string): void {
    requireSize(this.output.length + text.length);
    this.output += text;
  }
}

/** Go's text/template, with the common functions of sprig. It throws only `TemplateError`. */
export class GoTemplate {
  private readonly template: Template;

  constructor(source: string) {
    this.template = parse(source, (name) => FUNCTIONS.has(name) || isLogical(name));
  }

  render(data: Value): string {
    let execution: Execution | undefined;
    try {
      return RenderBudget.run((budget) => {
        execution = new Execution(this.template, budget);
        execution.call(this.template.body, data);
        return execution.output;
      });
    } catch (error) {
      throw new TemplateError(execution?.line ?? 1, (error as Error).message);
    }
  }

  /** The fields that it asks of its data, as far as that shows without running it. */
  fields(): { name: string; line: number }[] {
    const inPipeline = ({ commands, line }: Pipeline, isTop: boolean): ReturnType<GoTemplate["fields"]> =>
      commands.flat().flatMap((operand) => {
        if (operand.kind === "pipeline") return inPipeline(operand.pipeline, isTop);
        const isOfData = operand.kind === "dot" ? isTop : operand.kind === "variable" && operand.name === "$";
        return isOfData ? operand.fields.slice(0, 1).map((name) => ({ name, line })) : [];
      });
    const inNodes = (nodes: Node[], isTop: boolean): ReturnType<GoTemplate["fields"]> =>
      nodes.flatMap((node) => [
        ...(typeof node !== "string" && "pipeline" in node ? inPipeline(node.pipeline, isTop) : []),
        ...(typeof node !== "string" && "body" in node
          ? [...inNodes(node.body, isTop && node.kind === "if"), ...inNodes(node.otherwise, isTop)]
          : []),
      ]);
    return inNodes(this.template.body, true);
  }
}
