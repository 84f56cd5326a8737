import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { planConversion } from "../../src/checkpoint/plan.js";
import { sourceReader } from "../../src/hub/reader.js";
import { resolveSource } from "../../src/hub/resolve.js";
import { ownScope } from "../../src/protocol/scope.js";
import { convert } from "../../src/worker/convert/convert.js";
import { Engine } from "../../src/worker/engine/engine.js";
import { headOf, scoring } from "../../src/worker/engine/scoring.js";
import { Lookahead } from "../../src/worker/engine/lookahead.js";
import { PrefixCache } from "../../src/worker/engine/prefix-cache.js";
import { LlamaContext } from "../../src/worker/llama/context.js";
import { Encoder } from "../../src/worker/llama/encoder.js";
import { LlamaModel } from "../../src/worker/llama/model.js";
import { Prompter } from "../../src/worker/text/prompter.js";
import { atEnd, maxDifference, scratch, STORY, THREADS } from "./fixtures.js";

export const atOnce = async (step) => step();

export async function planFolder(folder, options) {
  return planConversion(sourceReader(await resolveSource(folder, {}, options), {}));
}

export async function convertPlan(plan, quantization = "F32") {
  const outputPath = join(scratch(), "model.gguf");
  await convert({ plan, quantization, outputPath, threads: 2, withLock: atOnce });
  return outputPath;
}

export const convertFolder = async (folder, quantization) => convertPlan(await planFolder(folder), quantization);

export function load(path) {
  const model = LlamaModel.load(path);
  atEnd(() => model.free());
  const prompter = Prompter.of(model);
  return {
    model,
    vocabulary: prompter.vocabulary,
    prompter,
    encode: (text) => prompter.whole({ kind: "text", text }).tokens,
    context(options = {}) {
      const context = new LlamaContext(model, {
        cells: 1024,
        sequences: 16,
        batchTokens: 256,
        chunkTokens: 64,
        flashAttention: true,
        decodeThreads: THREADS,
        prefillThreads: THREADS,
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
    scope: ownScope(),
    prompt,
    branches,
    branchOutput,
    promptLogitsFrom: branchOutput === "hidden" ? prompt.length : prompt.length - 1,
    acceptPromptLogits: (_, logits) => branches.forEach((branch) => branch.accept(logits)),
  };
}

export function runToEnd(engine, work) {
  let result;
  engine.add(
    { scope: ownScope(), ...work },
    { done: (stats) => (result = stats), failed: (failure) => (result = { failure }) },
  );
  while (engine.priority) engine.step();
  return result;
}

/** Prepares `ahead` while every other batch is stopped half way and a stranger's request cuts in, then asks for `prompt`. */
export function afterInterruptedLookahead(context, ahead, prompt) {
  let [steps, polls, interruptions] = [0, 0, 0];
  const isInterrupted = () => steps % 2 === 0 && ++polls === 30 && ++interruptions > 0;
  const engine = new Lookahead(new Engine(context, new PrefixCache(1e9)), isInterrupted);
  engine.expect(ownScope(), "turn", () => [ahead]);
  for (; engine.priority; steps++, polls = 0) {
    engine.step(true);
    if (steps === 4) engine.add(scriptedWork([7, 8, 9], [[1, 2]]), { done() {}, failed() {} }, "request");
  }
  if (interruptions < 2) throw new Error("libllama never asked whether to stop");
  const work = scriptedWork(prompt, [[1]]);
  return { ...runToEnd(engine, work), logits: work.branches[0].outputs[0] };
}

/** The largest distance from the expected logits, on the story's first 900 tokens. The logits themselves span about ±4. */
export function logitError(path, expected, options) {
  const { encode, context } = load(path);
  const positions = Object.keys(expected).map(Number);
  const actual = freshLogits(context(options), encode(STORY).slice(0, positions.at(-1) + 1), positions);
  return Math.max(...positions.map((position) => maxDifference(actual[position], expected[position])));
}

/** A decoder's reward for the story's first tokens, through the engine. */
export function storyReward(path, tokens) {
  const { model, encode, context } = load(path);
  let scores;
  const work = scoring({ texts: [encode(STORY).slice(0, tokens)] }, headOf(model), (event) => ({ scores } = event));
  runToEnd(new Engine(context({ cells: tokens > 256 ? 1024 : 512 }), new PrefixCache(0)), work);
  return scores[0];
}

/** An encoder's logits or embedding for a text. */
export function encoderOf(path) {
  const { model, encode, vocabulary } = load(path);
  const encoder = new Encoder(model, model.contextTokens, THREADS);
  atEnd(() => encoder.free());
  const tokensOf = (text) => [...encode(text), vocabulary.trailingToken];
  return { model, tokensOf, answer: (text) => [...headOf(model)(encoder.encode(tokensOf(text)))] };
}

export const digestOfFile = (path) => createHash("sha256").update(readFileSync(path)).digest("hex");

export async function expectSameFile(folder, original) {
  expect(digestOfFile(await convertFolder(folder))).toBe(digestOfFile(await convertFolder(original)));
}
