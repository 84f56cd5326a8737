import { mkdir, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import {
  AUTO_CANDIDATES,
  AUTO_REFERENCE,
  KL_LIMIT,
  type MeasuredQuantization,
  type Quantization,
} from "../../checkpoint/quantization.js";
import { CONVERSATION_TOKENS, race, Stopwatch } from "../engine/stopwatch.js";
import { Model } from "../llama/model.js";
import { contextOn, type Machine, meanDivergence, recordLogits } from "./divergence.js";

const RACE_MS = 3000;
const PROMPT_TOKENS = 32;

export interface AutoQuantization extends Machine {
  outputPath: string;
  /** Made here, and deleted at the end. */
  trialsFolder: string;
  convertTo(quantization: Quantization, path: string): Promise<void>;
  log(entry: string): void;
}

/** Milliseconds for one prompt token and one reply token, which is about the mix of a chat's turn. */
async function speedsOf(paths: string[], machine: Machine): Promise<number[]> {
  const models = paths.map((path) => Model.load(path));
  const stopwatches = models.map(
    (model) => new Stopwatch(contextOn(model, machine, CONVERSATION_TOKENS + PROMPT_TOKENS)),
  );
  try {
    for (const stopwatch of stopwatches) await machine.withLock(() => stopwatch.seedMs());
    const trials = stopwatches.map((each) => () => each.prefillMs(PROMPT_TOKENS) + each.decodeMs(1));
    return await race(trials, RACE_MS, machine.withLock);
  } finally {
    for (const { context } of stopwatches) context.free();
    for (const model of models) model.free();
  }
}

/** Writes the fastest type that stays within the limit or, if none does, the reference. */
export async function quantizeByEvidence(request: AutoQuantization): Promise<MeasuredQuantization> {
  const folder = request.trialsFolder;
  const pathOf = (quantization: Quantization): string => join(folder, `${quantization}.gguf`);
  const logitsPath = join(folder, "logits");
  await mkdir(folder, { recursive: true });
  try {
    await request.convertTo(AUTO_REFERENCE, pathOf(AUTO_REFERENCE));
    await recordLogits(pathOf(AUTO_REFERENCE), logitsPath, request);
    const faithful: MeasuredQuantization[] = [];
    for (const quantization of AUTO_CANDIDATES) {
      await request.convertTo(quantization, pathOf(quantization));
      const klDivergence = await meanDivergence(pathOf(quantization), logitsPath, request);
      const isWithin = klDivergence <= KL_LIMIT;
      request.log(
        `${quantization} has a KL divergence of ${klDivergence.toPrecision(2)}, ${isWithin ? "within" : "over"} the limit of ${KL_LIMIT}`,
      );
      if (isWithin) faithful.push({ quantization, klDivergence, klLimit: KL_LIMIT });
    }

    let [chosen = { quantization: AUTO_REFERENCE, klDivergence: 0, klLimit: KL_LIMIT }] = faithful;
    if (faithful.length > 1) {
      const times = await speedsOf(
        faithful.map(({ quantization }) => pathOf(quantization)),
        request,
      );
      const results = faithful.map(({ quantization }, index) => `${quantization} ${times[index]?.toPrecision(3)} ms`);
      request.log(`A prompt token and a reply token take: ${results.join(", ")}`);
      chosen = faithful[times.indexOf(Math.min(...times))] as MeasuredQuantization;
    }
    await rename(pathOf(chosen.quantization), request.outputPath);
    return chosen;
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}
