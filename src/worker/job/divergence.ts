import { open } from "node:fs/promises";
import { logSumExp } from "../engine/logits.js";
import { LlamaContext } from "../llama/context.js";
import { Model } from "../llama/model.js";
import type { WithLock } from "../compute-lock.js";
import { Prompter } from "../text/prompter.js";
import { CALIBRATION_TEXT } from "./calibration-text.js";

const MAX_POSITIONS = 512;
/** Small, since people's requests wait for the batch in flight. */
const BATCH_TOKENS = 32;

export interface Machine {
  threads: number;
  withLock: WithLock;
}

export function contextOn(model: Model, { threads }: Machine, cells: number): LlamaContext {
  return new LlamaContext(model, {
    cells,
    sequences: BATCH_TOKENS,
    flashAttention: false,
    decodeThreads: threads,
    prefillThreads: threads,
    batchTokens: BATCH_TOKENS,
    chunkTokens: BATCH_TOKENS,
  });
}

/** In nats, from the reference's distribution to the other's. Both are logits. */
export function klDivergence(reference: Float32Array, other: Float32Array): number {
  const [referenceSum, otherSum] = [logSumExp(reference), logSumExp(other)];
  let divergence = 0;
  for (let id = 0; id < reference.length; id++) {
    const logprob = (reference[id] as number) - referenceSum;
    divergence += Math.exp(logprob) * (logprob - ((other[id] as number) - otherSum));
  }
  return divergence;
}

/** Hands over the logits at each position of the calibration text, and returns how many there were. */
async function readText(
  path: string,
  machine: Machine,
  accept: (logits: Float32Array) => Promise<unknown>,
): Promise<number> {
  const model = Model.load(path);
  const context = contextOn(model, machine, MAX_POSITIONS);
  try {
    const all = Prompter.of(model).encode([{ text: CALIBRATION_TEXT, inserted: true }]);
    const tokens = all.slice(0, Math.min(MAX_POSITIONS, model.contextTokens));
    const rows = tokens.map((token, position) => ({ sequence: 0, position, token, wantsOutput: true }));
    for (let start = 0; start < rows.length; start += BATCH_TOKENS) {
      const batch = rows.slice(start, start + BATCH_TOKENS);
      await machine.withLock(async () => {
        context.decode(batch, "logits");
        for (const row of batch.keys()) await accept(context.output(row));
      });
    }
    return rows.length;
  } finally {
    context.free();
    model.free();
  }
}

/** To a file, since a large vocabulary's take half a gigabyte. */
export async function recordLogits(modelPath: string, logitsPath: string, machine: Machine): Promise<void> {
  const file = await open(logitsPath, "w");
  await readText(modelPath, machine, (logits) => file.appendFile(new Uint8Array(logits.buffer))).finally(() =>
    file.close(),
  );
}

/** The mean over the positions, against what `recordLogits` wrote. */
export async function meanDivergence(modelPath: string, logitsPath: string, machine: Machine): Promise<number> {
  const file = await open(logitsPath);
  let total = 0;
  let reference: Float32Array | undefined;
  const positions = await readText(modelPath, machine, async (logits) => {
    await file.read((reference ??= new Float32Array(logits.length)), 0, reference.byteLength, null);
    total += klDivergence(reference, logits);
  }).finally(() => file.close());
  return total / positions;
}
