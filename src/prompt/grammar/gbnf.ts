import { invalid, type PaddockError } from "../../errors/errors.js";
import { LIMITS } from "../../input/limits.js";
import { anyAmong, type Expression, type Grammar, repeated } from "./grammar.js";
import { ANY_CHARACTER, codeOf, complement, MAX_CODE_POINT, type Range, union } from "./ranges.js";

const MAX_NESTING = 100;

const ESCAPES: Record<string, string> = { n: "\n", r: "\r", t: "\t" };
const QUANTIFIERS: Record<string, [number, number]> = { "*": [0, Infinity], "+": [1, Infinity], "?": [0, 1] };

const badGrammar = (problem: string): PaddockError =>
  invalid(`The grammar ${problem}. Correct it; it must be GBNF, with a rule named root.`);

class Parser {
  readonly references = new Set<string>();
  private at = 0;

  constructor(private readonly source: string) {}

  rules(): Map<string, Expression> {
    const rules = new Map<string, Expression>();
    while (this.skipSpace() < this.source.length) {
      const [, name = ""] = this.take(/([\w-]+)\s*::=/y) ?? this.fail("a rule, as name ::= …");
      rules.set(name, this.choice(0));
    }
    return rules;
  }

  private choice(depth: number): Expression {
    if (depth > MAX_NESTING) throw badGrammar(`nests more than ${MAX_NESTING} deep`);
    const options = [this.sequence(depth)];
    while (this.take(/\|/y)) options.push(this.sequence(depth));
    return anyAmong(options);
  }

  private sequence(depth: number): Expression {
    const items: Expression[] = [];
    for (let item; (item = this.item(depth)) !== undefined;) {
      for (let bounds, count = depth; (bounds = this.quantifier()); count++) {
        if (count > MAX_NESTING) throw badGrammar(`nests more than ${MAX_NESTING} deep`);
        item = repeated(item, ...bounds);
      }
      items.push(item);
    }
    return items;
  }

  private item(depth: number): Expression | undefined {
    this.skipSpace();
    // A name that is followed by ::= begins the next rule.
    const name = this.take(/[\w-]+(?![\w-]|\s*::=)/y)?.[0];
    if (name) {
      this.references.add(name);
      return { rule: name };
    }
    const opening = this.take(/["[(.]/y)?.[0];
    if (opening === '"') return this.text();
    if (opening === "[") return this.characterClass();
    if (opening !== "(") return opening ? ANY_CHARACTER : undefined;
    const inner = this.choice(depth + 1);
    return this.take(/\)/y) ? inner : this.fail('")"');
  }

  private quantifier(): [min: number, max: number] | undefined {
    this.skipSpace();
    const [sign, min, comma, max] = this.take(/[*+?]|\{\s*(\d{1,9})\s*(,\s*(\d{0,9})\s*)?\}/y) ?? [];
    if (min === undefined) return sign ? QUANTIFIERS[sign] : undefined;
    const bounds: [number, number] = [Number(min), comma ? Number(max || Infinity) : Number(min)];
    return bounds[0] <= bounds[1] ? bounds : this.fail("a repetition whose least is not above its most");
  }

  private text(): string {
    let text = "";
    while (!this.take(/"/y)) text += String.fromCodePoint(this.character());
    return text;
  }

  private characterClass(): Expression {
    const [isNegated, ranges] = [this.take(/\^/y), [] as Range[]];
    while (!this.take(/]/y)) {
      const first = this.character();
      const last = this.take(/-(?!])/y) ? this.character() : first;
      ranges.push(first <= last ? [first, last] : this.fail("a range that goes upwards"));
    }
    return isNegated ? complement(union(ranges)) : union(ranges);
  }

  private character(): number {
    const [whole, hex, escaped] =
      this.take(/\\(x\p{AHex}{2}|u\p{AHex}{4}|U\p{AHex}{8})|\\([nrt\\"[\]^-])|[^\\]/uy) ??
      this.fail(this.at < this.source.length ? "a known escape" : "a closing quote or bracket");
    const code = hex ? parseInt(hex.slice(1), 16) : codeOf(escaped ? (ESCAPES[escaped] ?? escaped) : whole);
    return code <= MAX_CODE_POINT ? code : this.fail("a code point up to 10FFFF");
  }

  private skipSpace(): number {
    while (this.take(/\s+|#[^\n\r]*/y));
    return this.at;
  }

  private take(pattern: RegExp): RegExpExecArray | null {
    pattern.lastIndex = this.at;
    const match = pattern.exec(this.source);
    if (match) this.at = pattern.lastIndex;
    return match;
  }

  private fail(expected: string): never {
    const line = this.source.slice(0, this.at).split("\n").length;
    const found = this.at < this.source.length ? JSON.stringify(this.source.slice(this.at, this.at + 20)) : "its end";
    throw badGrammar(`needs ${expected} on line ${line}, at ${found}`);
  }
}

/** Reads llama.cpp's notation, but for its references to tokens. */
export function parseGbnf(source: string): Grammar {
  if (source.length > LIMITS.grammarChars) throw badGrammar(`is longer than ${LIMITS.grammarChars} characters`);
  const parser = new Parser(source);
  const rules = parser.rules();
  const missing = ["root", ...parser.references].find((name) => !rules.has(name));
  if (missing) throw badGrammar(`has no rule named ${missing.slice(0, 60)}`);
  return { root: { rule: "root" }, rules: Object.fromEntries(rules) };
}

function escaped(code: number): string {
  if (/[a-z0-9]/i.test(String.fromCodePoint(code))) return String.fromCodePoint(code);
  return code > 0xffff ? `\\U${code.toString(16).padStart(8, "0")}` : `\\u${code.toString(16).padStart(4, "0")}`;
}

/** For a back end that enforces grammars itself. */
export function toGbnf({ root, rules }: Grammar): string {
  const used = new Map<string, string>();
  function spell(expression: Expression): string {
    if (typeof expression === "string") return `"${[...expression].map(codeOf).map(escaped).join("")}"`;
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
