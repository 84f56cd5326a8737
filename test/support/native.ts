import { join } from "node:path";
import { planConversion } from "../../src/common/checkpoint/plan.js";
import { folderReader, resolveSource } from "../../src/common/hub/source.js";
import { convert } from "../../src/compute/convert/convert.js";
import { LlamaContext } from "../../src/compute/llama/context.js";
import { Model } from "../../src/compute/llama/model.js";
import { Vocabulary } from "../../src/compute/llama/vocabulary.js";
import { Prompter } from "../../src/compute/worker/prompter.js";
import { atEnd, scratch, THREADS } from "./fixtures.js";

export const atOnce = async (step) => step();

export async function planFolder(folder) {
  return planConversion(folderReader(await resolveSource(folder, {}), folder));
}

export async function convertFolder(folder, quantization = "F32") {
  const outputPath = join(scratch(), "model.gguf");
  await convert({ plan: await planFolder(folder), folder, quantization, outputPath, threads: 2, inTurn: atOnce });
  return outputPath;
}

export function load(path) {
  const model = Model.load(path);
  atEnd(() => model.free());
  const vocabulary = new Vocabulary(model);
  const prompter = new Prompter(vocabulary, model.contextTokens, model.metadata("tokenizer.chat_template"));
  return {
    model,
    vocabulary,
    prompter,
    encode: (text) => prompter.whole({ kind: "text", text }).tokens,
    context(options = {}) {
      const context = new LlamaContext(model, {
        cells: 1024,
        sequences: 16,
        batchTokens: 256,
        threads: THREADS,
        ...options,
      });
      atEnd(() => context.free());
      return context;
    },
  };
}

/** Decodes `tokens` alone in an empty context, with no engine, and returns the logits at each of `positions`. */
export function freshLogits(context, tokens, positions = [tokens.length - 1]) {
  const logits = {};
  const rows = tokens.map((token, position) => ({
    sequence: 0,
    position,
    token,
    wantsOutput: positions.includes(position),
  }));
  for (let start = 0; start < rows.length; start += 200) {
    const batch = rows.slice(start, start + 200);
    context.decode(batch, "logits");
    batch.forEach((row, index) => row.wantsOutput && (logits[row.position] = [...context.output(index)]));
  }
  context.remove(0);
  return logits;
}

/** Work whose branches follow given tokens, and keep a copy of every output. */
export function scriptedWork(prompt, scripts, branchOutput = "logits") {
  const branches = scripts.map((script) => ({
    tokens: branchOutput === "hidden" ? [...script] : [],
    maxTokens: script.length,
    finished: false,
    outputs: [],
    accept(output) {
      this.outputs.push([...output]);
      if (branchOutput === "logits") this.tokens.push(script[this.tokens.length]);
      this.finished = this.tokens.length === script.length;
    },
  }));
  return {
    prompt,
    branches,
    branchOutput,
    promptLogitsFrom: branchOutput === "hidden" ? prompt.length : prompt.length - 1,
    acceptPromptLogits: (_, logits) => branches.forEach((branch) => branch.accept(logits)),
  };
}

export function runToEnd(engine, work) {
  let result;
  engine.add(work, { done: (stats) => (result = stats), failed: (failure) => (result = { failure }) });
  while (engine.priority) engine.step();
  return result;
}
