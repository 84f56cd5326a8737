import type { Expression, Grammar } from "./grammar.js";

const escaped = (code: number): string =>
  /[a-z0-9]/i.test(String.fromCodePoint(code))
    ? String.fromCodePoint(code)
    : code > 0xffff
      ? `\\U${code.toString(16).padStart(8, "0")}`
      : `\\u${code.toString(16).padStart(4, "0")}`;

/** For a back end that enforces grammars itself. */
export function toGbnf({ root, rules }: Grammar): string {
  const used = new Map<string, string>();
  function spell(expression: Expression): string {
    if (typeof expression === "string") {
      return `"${[...expression].map((each) => escaped(each.codePointAt(0) as number)).join("")}"`;
    }
    if (Array.isArray(expression)) return expression.length > 0 ? `(${expression.map(spell).join(" ")})` : '""';
    if ("any" in expression) return `(${expression.any.map(spell).join(" | ")})`;
    if ("ranges" in expression) return `[${expression.ranges.map((range) => range.map(escaped).join("-")).join("")}]`;
    if ("repeat" in expression) return `(${spell(expression.repeat)}){${expression.min},${expression.max ?? ""}}`;
    if (!used.has(expression.rule)) used.set(expression.rule, `r${used.size}`);
    return used.get(expression.rule) as string;
  }
  const lines = [`root ::= ${spell(root)}`];
  // The map grows as it is walked.
  for (const [rule, name] of used) lines.push(`${name} ::= ${spell(rules[rule] as Expression)}`);
  return `${lines.join("\n")}\n`;
}
