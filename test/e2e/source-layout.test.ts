// Rules about src/ as a whole, which a linter cannot see one file at a time.
import { readdirSync, readFileSync } from "node:fs";
import { posix, sep } from "node:path";
import ts from "typescript";
import { expect, test } from "vitest";

const sources = new Map(
  readdirSync("src", { recursive: true })
    .filter((name) => /(?<!\.test)\.ts$/.test(name))
    .map((name) => [name.replaceAll(sep, "/"), readFileSync(`src/${name}`, "utf8")]),
);

/** Imports of types, re-exports and `import()` count too. */
const importsOf = (file, text) =>
  ts
    .preProcessFile(text)
    .importedFiles.filter(({ fileName }) => fileName.startsWith("."))
    .map(({ fileName }) => posix.join(posix.dirname(file), fileName).replace(/\.js$/, ".ts"));

function circlesIn(files) {
  const [circles, done] = [[], new Set()];
  function visit(file, path) {
    if (path.includes(file)) return circles.push([...path.slice(path.indexOf(file)), file].join(" > "));
    if (done.has(file) || !files.has(file)) return;
    for (const next of new Set(importsOf(file, files.get(file)))) visit(next, [...path, file]);
    done.add(file);
  }
  for (const file of files.keys()) visit(file, []);
  return circles;
}

const DECLARES_TYPE = [ts.isInterfaceDeclaration, ts.isTypeAliasDeclaration, ts.isClassDeclaration];

function typesDeclaredTwice(files) {
  const places = new Map();
  for (const [file, text] of files) {
    for (const node of ts.createSourceFile(file, text, ts.ScriptTarget.Latest).statements) {
      const isExported = node.modifiers?.some(({ kind }) => kind === ts.SyntaxKind.ExportKeyword);
      if (!isExported || !DECLARES_TYPE.some((is) => is(node))) continue;
      places.set(node.name.text, [...(places.get(node.name.text) ?? []), file]);
    }
  }
  return [...places].flatMap(([name, where]) => (where.length > 1 ? [`${name}: ${where.join(", ")}`] : []));
}

test("the checks find a circle of type imports, and a name with two meanings", () => {
  const files = new Map([
    ["a.ts", 'import type { B } from "./deep/b.js"; export type A = B; interface Own {}'],
    ["deep/b.ts", 'export type { A as B } from "../a.js"; export class A {} interface Own {}'],
  ]);
  expect([circlesIn(files), typesDeclaredTwice(files)]).toEqual([["a.ts > deep/b.ts > a.ts"], ["A: a.ts, deep/b.ts"]]);
});

test("no files import each other in a circle", () => expect(circlesIn(sources)).toEqual([]));

test("no exported type name is declared twice", () => expect(typesDeclaredTwice(sources)).toEqual([]));
