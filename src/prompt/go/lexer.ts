import type { Value } from "./values.js";

export class TemplateError extends Error {
  constructor(
    readonly line: number,
    readonly problem: string,
  ) {
    super(`line ${line}: ${problem}`);
  }
}

export interface Token {
  kind: "text" | "open" | "close" | "constant" | "word" | "field" | "variable" | "sign";
  text: string;
  line: number;
  /** White space came before it, so it is not a field of the last operand. */
  isSpaced: boolean;
  value?: Value;
}

const NAME = String.raw`[\p{L}\p{Nd}_]`;
const TOKEN = new RegExp(
  [
    String.raw`(?<close>[ \t\r\n]+-\}\}[ \t\r\n]*|[ \t\r\n]*\}\})`,
    String.raw`(?<space>[ \t\r\n]+)`,
    String.raw`(?<quoted>"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)+'|\x60[^\x60]*\x60)`,
    String.raw`(?<number>[+-]?\.?\d(?:[eE][+-]|[\w.])*)`,
    String.raw`(?<field>\.${NAME}+)`,
    String.raw`(?<variable>\$${NAME}*)`,
    String.raw`(?<word>${NAME}+)`,
    String.raw`(?<sign>:=|[=|(),.])`,
  ].join("|"),
  "uy",
);
const AFTER_NAME = /[ \t\r\n.,|:()]|}}|$/y;
const OPEN = /\{\{(-[ \t\r\n])?/g;
const COMMENT = /\/\*.*?\*\/(?:[ \t\r\n]-}}[ \t\r\n]*|(}})|(?<unclosed>))/sy;
const ESCAPE = /\\(?:x(\p{AHex}{2})|([0-3][0-7]{2})|(u\p{AHex}{4}|U\p{AHex}{8})|([abfnrtv\\"']))|[^\\]+|\\/gu;
export const ESCAPED: Record<string, string> = { a: "\x07", b: "\b", f: "\f", n: "\n", r: "\r", t: "\t", v: "\v" };

function unquote(literal: string): Value {
  const [mark, content] = [literal[0], literal.slice(1, -1)];
  if (mark === "`") return content.replaceAll("\r", "");
  const pieces = [...content.matchAll(ESCAPE)].map(([whole, hex, octal, code, letter]) => {
    if (hex ?? octal) return Buffer.of(hex ? parseInt(hex, 16) : parseInt(octal as string, 8));
    if (whole === "\\" || (letter && /["']/.test(letter) && letter !== mark)) throw new Error("an unknown escape");
    return Buffer.from(
      code ? String.fromCodePoint(parseInt(code.slice(1), 16)) : letter ? (ESCAPED[letter] ?? letter) : whole,
    );
  });
  const text = Buffer.concat(pieces).toString();
  if (mark === '"') return text;
  if ([...text].length !== 1) throw new Error("a character constant of several characters");
  return BigInt(text.codePointAt(0) as number);
}

function numberOf(literal: string): Value {
  const digits = literal.replace(/^[+-]|(?<=\w)_(?=\w)/g, "");
  const isNegative = literal.startsWith("-");
  if (/^(0x[\da-f]+|0o?[0-7]+|0b[01]+|0|[1-9]\d*)$/i.test(digits)) {
    const value = BigInt(digits.replace(/^0(?=\d)/, "0o")) * (isNegative ? -1n : 1n);
    if (value === BigInt.asIntN(64, value)) return value;
  } else if (/[.e]/i.test(digits) && Number.isFinite(Number(digits))) return Number(digits) * (isNegative ? -1 : 1);
  throw new Error(`the bad number ${literal.slice(0, 40)}`);
}

/** Comments are dropped, and trim markers applied. */
export function tokenize(source: string): Token[] {
  const tokens: Token[] = [];
  let [at, line, isSpaced] = [0, 1, false];
  const matchAt = (pattern: RegExp): RegExpExecArray | null => Object.assign(pattern, { lastIndex: at }).exec(source);
  const advance = (length: number): void => {
    for (const end = at + length; at < end; at++) if (source[at] === "\n") line++;
  };
  const add = (kind: Token["kind"], text: string, value?: Value): void =>
    void tokens.push({ kind, text, line, isSpaced, value });

  function readAction(): void {
    add("open", "{{");
    for (let kind: string | undefined; kind !== "close"; isSpaced = kind === "space") {
      const match = matchAt(TOKEN);
      if (!match) {
        throw new Error(
          at < source.length ? `an unexpected ${JSON.stringify(source[at])}` : "an action that is not closed",
        );
      }
      const [text] = match;
      kind = Object.keys(match.groups ?? {}).find((name) => match.groups?.[name] !== undefined);
      if (kind === "quoted" || kind === "number") {
        add("constant", text, kind === "quoted" ? unquote(text) : numberOf(text));
      } else if (kind !== "space") add(kind as Token["kind"], text);
      advance(text.length);
      const isName = ["word", "field", "variable"].includes(kind ?? "") || text === ".";
      if (isName && !matchAt(AFTER_NAME)) throw new Error(`an unexpected ${JSON.stringify(source[at])}`);
    }
  }

  try {
    while (at < source.length) {
      const open = matchAt(OPEN);
      let end = open?.index ?? source.length;
      while (open?.[1] && end > at && " \t\r\n".includes(source[end - 1] as string)) end--;
      if (end > at) add("text", source.slice(at, end));
      if (!open) break;
      advance(open.index + open[0].length - at);
      const comment = matchAt(COMMENT);
      if (comment?.groups?.unclosed !== undefined) throw new Error("a comment that ends before its action does");
      if (comment) advance(comment[0].length);
      else readAction();
    }
  } catch (error) {
    throw new TemplateError(line, `it has ${(error as Error).message}`);
  }
  return tokens;
}
