import { copyFileSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { pino } from "pino";
import { fixture, scratch, variant, withConfig } from "./fixtures.js";
import { convertFolder } from "./native.js";
import { startPaddock } from "./server.js";

export const tinyEmbedder = () =>
  variant("families/bert", {
    ...withConfig({ architectures: ["BertModel"] }),
    "model.safetensors": (tensors) => ["weight", "bias"].forEach((part) => delete tensors[`classifier.${part}`]),
  });

/** A server on a models folder that holds the tiny Llama as llama.gguf, and `files`. `logs` has every line of its log. */
export async function startOnFolder(files = {}, options = {}) {
  const [folder, logs] = [join(scratch(), "models"), []];
  function write(name, content) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  for (const [name, content] of Object.entries({ ".keep": "", ...files })) write(name, content);
  copyFileSync(await convertFolder(fixture("tiny-llama")), join(folder, "llama.gguf"));
  const log = pino({ level: "debug" }, { write: (line) => logs.push(JSON.parse(line)) });
  return { ...(await startPaddock({ modelsPath: folder, log, ...options })), folder, write, logs };
}

/** A grammar that makes the random weights say just this. */
export const saying = (text) => `root ::= ${JSON.stringify(text)}`;

export async function all(stream) {
  const items = [];
  for await (const item of await stream) items.push(item);
  return items;
}
