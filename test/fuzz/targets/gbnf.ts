// GBNF, the matcher that follows it, and the writer that spells it again.
import { grammarOf, shapeOf } from "../../../src/prompt/grammar/shape.js";
import { toGbnf } from "../../../src/prompt/grammar/gbnf.js";
import { sampleOf } from "../fixtures.js";
import { textMutation } from "../mutations.js";
import { walk } from "../walk.js";

export const samples = [
  'root ::= "yes" | "no"',
  'root ::= term (("+" | "-") term)*\nterm ::= [0-9]{1,3} | "(" root ")" # A sum.\n',
  'root ::= item+\nitem ::= "- " [^\\r\\n\\x0b\\u2028]+ "\\n"',
  'root ::= a? b{2,} .\na ::= [\\U0001F600-\\U0001F64Fα-ω]\nb ::= "é😀" | a b | ""',
  toGbnf(grammarOf(shapeOf({ schema: { type: "array" } }))),
].map((source) => sampleOf("grammar", source));

const NAMES = ["root", "a", "b", "__proto__", "constructor"];
const QUANTIFIERS = ["*", "+", "?", "{0}", "{2}", "{0,9}", "{9999,}", "{999999999}"];
const ATOMS = ['"a"', '""', '"😀"', "[a-z]", "[]", "[^]", ".", '"\\ud800"', "[\\ud800-\\udfff]", "()", ...NAMES];

function expression(random, depth = 0) {
  const item = () =>
    (depth < 3 && random.oneIn(3) ? `(${expression(random, depth + 1)})` : random.pick(ATOMS)) +
    (random.oneIn(3) ? random.pick(QUANTIFIERS) : "");
  return [item(), ...random.some(3, () => `${random.oneIn(3) ? "| " : ""}${item()}`)].join(" ");
}

const mutateText = textMutation({
  words: [...ATOMS, ...QUANTIFIERS, " | ", "::=", "\na ::= ", "#", "[", "]", "-", "^", "\\x", "\\U"],
  brackets: [
    ["(", ")"],
    ["(", ")*"],
    ['("a" | ', ")+"],
    ["", "?"],
  ],
});

export const mutate = ({ bytes }, random, others) =>
  random.oneIn(5)
    ? Buffer.from(NAMES.map((name) => `${name} ::= ${expression(random)}\n`).join(""))
    : mutateText(bytes, random, others);

export function run({ bytes }) {
  walk(grammarOf(shapeOf({ gbnf: bytes.toString() }), { reasoning: bytes.length % 8 ? undefined : "possible" }));
}
