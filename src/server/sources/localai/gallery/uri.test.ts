import { expect, test } from "vitest";
import { ollamaModelOf, urlOf } from "./uri.js";

test("a URI of a megabyte is refused before it is parsed", () => {
  const host = "\u0301\u0316".repeat(250_000);
  expect(() => urlOf(`https://${host}/a.gguf`, {})).toThrow(/limit is 16000/);
  expect(() => ollamaModelOf(`ollama://${host}`)).toThrow(/limit is 16000/);
  expect(urlOf(`https://localhost/a.gguf?${"s".repeat(15_000)}`, {}).pathname).toBe("/a.gguf");
});
