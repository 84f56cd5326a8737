import { readFileSync } from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { fixture } from "../../../test/support/fixtures.js";
import { TemplateError } from "./lexer.js";
import { GoTemplate } from "./template.js";
import { fromJson, StringMap, Struct } from "./values.js";

/** Rows of a template and Go's output, which is absent where Go gave an error. GO_TABLE names a longer table. */
const TABLE = readFileSync(process.env.GO_TABLE ?? fixture("go-templates/table.jsonl"), "utf8")
  .trim()
  .split("\n")
  .map((line) => JSON.parse(line));

const TAGS = { Name: "name", Description: "description", Strict: "strict", Parameters: "parameters" };
const tool = (Name, Description, Strict, parameters) =>
  new Struct("main.Function", { Name, Description, Strict, Parameters: fromJson(parameters) }, TAGS);
const DATA = new Struct("main.Data", {
  Input: "Hello, wide world",
  Empty: "",
  Odd: ` <é> "q" & 'ß'\\\n\t😀\u2028\x01 `,
  Count: 3n,
  Zero: 0n,
  Yes: true,
  No: false,
  Nil: null,
  JSON: fromJson({
    b: [1, 2.5, "x", null, true, { k: [] }],
    a: { z: 1e21, y: 0.00001, n: null, big: 123456789 },
    é: "<&>",
    words: ["to", "be"],
  }),
  Functions: [tool("look", "Sees <far>", true, { type: "object" }), tool("row", "", false, {})],
  Metadata: new StringMap(Object.entries({ k: "v", a: "" })),
});

function outputOf(source) {
  try {
    return new GoTemplate(source).render(DATA);
  } catch (error) {
    if (!(error instanceof TemplateError)) throw error;
    return undefined;
  }
}

test("every output and every refusal is Go's", () => {
  expect(TABLE.filter(([, output]) => output).length).toBeGreaterThan(700);
  const wrong = TABLE.map(([source, go]) => ({ source, go, ours: outputOf(source) })).filter(
    ({ go, ours }) => go !== ours,
  );
  expect(wrong.sort((a, b) => a.source.length - b.source.length).slice(0, 25), `${wrong.length} differ`).toEqual([]);
});

test("spliced templates give text or an error with a line", () => {
  const piece = fc
    .tuple(fc.constantFrom(...TABLE.slice(0, 100)), fc.nat(60), fc.nat(60))
    .map(([[source], from, length]) => source.substr(from, length));
  fc.assert(
    fc.property(fc.array(piece), (pieces) => ["string", "undefined"].includes(typeof outputOf(pieces.join("")))),
    { numRuns: 2000 },
  );
});

test.each([
  ["a\n\n{{.Nope}}", /^line 3: there is no field .Nope in main.Data; it has .Input .Empty/],
  ["\n{{sha256sum .Input}}", /^line 2: the function "sha256sum" is not defined/],
  [`{{range 1000000000}}{{continue}}${"{{1}}".repeat(99)}{{end}}`, /more than 1000000 steps/],
  ['{{define "a"}}{{template "a"}}{{end}}{{template "a"}}', /more than 50 deep/],
  ['{{$s := "x"}}{{range 99}}{{$s = print $s $s}}{{end}}', /more than \d+ characters/],
  ['{{repeat 999999999 "abc"}}', /more than \d+ characters/],
  ["{{$l := list 1}}{{range 99}}{{$l = list $l $l}}{{end}}{{$l}}", /list: it makes more than \d+ characters/],
  ['{{printf "%900000v" (until 100000)}}', /printf: it makes more than \d+ characters/],
  ['{{regexReplaceAll "" (repeat 9999 "a") (repeat 9999 "b")}}', /regexReplaceAll: it makes more than/],
  ['{{range 999}}{{$s := repeat 8000000 "a"}}{{end}}', /more than \d+ characters or items in all/],
  [
    '\n{{$s := repeat 999999 "a"}}{{range 99999}}{{$n := len (trimAll "a" $s)}}{{end}}',
    /^line 2: it takes more than 2000 ms/,
  ],
  [Array.from({ length: 1001 }, (_, index) => `{{$v${index} := 1}}`).join(""), /more than 1000 variables/],
  [`{{${"(".repeat(5000)}}}`, /nests more than 100 deep/],
])("a runaway or a mistake, %#, is refused with its cause", (source, message) => {
  expect(() => new GoTemplate(source).render(DATA)).toThrow(message);
});

test("a rendering that is too large to go without a timer gives its text once", () => {
  const source = "{{$all := list}}{{range $i := 1000}}{{$all = append $all $i}}{{$i}} {{end}}{{len $all}}";
  expect(new GoTemplate(source).render(DATA)).toBe([...Array(1001).keys()].join(" "));
});
