// Go templates: the lexer, the parser, and their execution with every function.
import { BUILTINS } from "../../../src/prompt/go/builtins.js";
import { SlotTemplate } from "../../../src/prompt/go/slots.js";
import { SPRIG } from "../../../src/prompt/go/sprig.js";
import { fromJson, StringMap, Struct } from "../../../src/prompt/go/values.js";
import { readFixture, sampleOf } from "../fixtures.js";
import { textMutation } from "../mutations.js";

export const samples = String(readFixture("go-templates/table.jsonl"))
  .trim()
  .split("\n")
  .map((line) => JSON.parse(line))
  .flatMap(([source, output]) => (output ? [sampleOf("template", source)] : []));

const JSON_DATA = fromJson({ b: [1, 2.5, "x", null, true, { k: [] }], a: { z: 1e21, n: null }, words: ["to", "be"] });
const DATA = new Struct("data", {
  ...{ Input: "Hello, wide world", Empty: "", Odd: ` <é> "q" & 'ß'\\\n😀`, Count: 3n, Zero: 0n, Yes: true, No: false },
  Nil: null,
  JSON: JSON_DATA,
  Functions: [new Struct("function", { Name: "look", Description: "Sees", Strict: true, Parameters: JSON_DATA })],
  Metadata: new StringMap([["k", "v"]]),
});

const FUNCTIONS = Object.entries({ ...BUILTINS, ...SPRIG });
const OPERANDS = [
  ...["$a", "$a", "$a", "$b", "$b", ".", "$", "$.Input", "$.Odd", "$.JSON", "$.JSON.b", "$.Functions", "nil", "true"],
  ...["0", "1", "-1", "40", "100000", "9223372036854775807", "1e308", "0.5", '""', '"a"', '"\\n"', '"(.*)+$0"'],
  ...['"%v%v"', '"%900000v"', '"%.900000f"', '"%q"', '"%x"', '"%c"', '(repeat 900000 "<")', "(until 100000)"],
];

function call(random, depth = 0) {
  const [name, { length, isVariadic }] = random.pick(FUNCTIONS);
  const operand = () => (depth < 2 && random.oneIn(5) ? `(${call(random, depth + 1)})` : random.pick(OPERANDS));
  return [name, ...Array.from({ length: length + (isVariadic ? random.below(4) : 0) }, operand)].join(" ");
}

/** A loop that feeds its results back in, as a template must to run away. */
function loop(random) {
  const steps = [...random.some(1, () => `{{$b = ${call(random)}}}`), `{{$a = ${call(random)}}}`];
  const [a, b, turns] = [random.pick(OPERANDS.slice(5)), random.pick(OPERANDS.slice(5)), random.size(300_000)];
  return `{{$a := ${a}}}{{$b := ${b}}}{{range ${turns}}}${steps.join("")}{{end}}{{${call(random)}}}`;
}

const mutateText = textMutation({
  words: [
    ...[
      "{{",
      "}}",
      "{{- ",
      " -}}",
      "{{/*",
      "*/}}",
      "{{end}}",
      "{{else}}",
      "{{break}}",
      '{{template "a" .}}',
      "{{$a := 1}}",
    ],
    ...[" | ", " := ", "`", ".Input", "0x", "_"],
    ...FUNCTIONS.map(([name]) => ` ${name} `),
  ],
  brackets: [
    ["(", ")"],
    ...["if .", "with .", "range 9", "range $.JSON.b", 'define "a"', 'block "b" .'].map((open) => [
      `{{${open}}}`,
      "{{end}}",
    ]),
  ],
});

/** Keeps the syntax right, so that the template is run. */
function withOtherOperand(source, random) {
  const { 0: old = "", index = 0 } = random.pick([...source.matchAll(/(?<= )(\.\w[\w.]*|-?\d+|"[^"\\]*")/g)]) ?? {};
  const operand = random.pick(OPERANDS.filter((each) => !/^\$[ab]|00000/.test(each)));
  return source.slice(0, index) + (old && operand) + source.slice(index + old.length);
}

export function mutate({ bytes }, random, others) {
  if (random.oneIn(12)) return Buffer.from(loop(random));
  if (random.oneIn(6)) return Buffer.concat([bytes, random.pick(others)]);
  return random.oneIn(2) ? Buffer.from(withOtherOperand(bytes.toString(), random)) : mutateText(bytes, random, others);
}

export function run({ bytes }) {
  const template = new SlotTemplate("chat", { text: bytes.toString(), file: "fuzzed", firstLine: 1 });
  template.render(DATA);
  // The data has more fields than the slot, so only a fault of another type counts.
  try {
    template.check();
  } catch (error) {
    if (error.code !== "invalid_config") throw error;
  }
}
