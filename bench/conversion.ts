import { createReadStream } from "node:fs";
import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { finished } from "node:stream/promises";
import {
  convertWithPaddock,
  convertWithPeer,
  type Cost,
  type PeerOptions,
  peerProgram,
  requirePeerProgram,
  runProgram,
} from "./converters.js";
import { modelFolder } from "./models.js";
import { withFolder } from "./server.js";
import { alternate, ratioOf, spreadOf } from "./timing.js";

type Options = PeerOptions & { model: string };

const withOutput = <T>(use: (path: string) => Promise<T>): Promise<T> =>
  withFolder((folder) => use(join(folder, "model.gguf")));

/** So that neither side pays for the disk's first read. */
async function warm(folder: string): Promise<void> {
  for (const file of (await readdir(folder)).filter((name) => /\.(safetensors|bin)$/.test(name))) {
    await finished(createReadStream(join(folder, file), { highWaterMark: 1 << 22 }).resume());
  }
}

export async function benchmarkConversion(options: Options & { rounds: number }): Promise<object> {
  const folder = await modelFolder(options.model);
  const compare = async (quantization: string): Promise<object> => {
    const side = (convert: typeof convertWithPaddock) => async (): Promise<Cost> => {
      await warm(folder);
      return withOutput((path) => convert(folder, quantization, path));
    };
    const sides = await alternate<[Cost, Cost]>(options.rounds, [
      side(convertWithPaddock),
      side((...args) => convertWithPeer(options, ...args)),
    ]);
    const [paddock, peer] = sides.map((costs) => ({
      seconds: spreadOf(costs.map(({ seconds }) => seconds)).median,
      megabytes: spreadOf(costs.map(({ megabytes }) => megabytes)).median,
    })) as [Cost, Cost];
    const { median: speedup, ...speedupRange } = ratioOf(...sides);
    return { speedup, memoryRatio: paddock.megabytes / peer.megabytes, speedupRange, paddock, peer };
  };
  return {
    model: options.model,
    ...(await compare("Q8_0")),
    Q4_K_M: peerProgram(options, "llama-quantize") ? await compare("Q4_K_M") : "not measured: build llama-quantize",
  };
}

export async function benchmarkPerplexity(
  options: Options & { text: string; quants: string[]; chunks: number },
): Promise<object> {
  const program = requirePeerProgram(options, "llama-perplexity");
  const folder = await modelFolder(options.model);
  const perplexityAfter = (convert: (path: string) => Promise<Cost>): Promise<number> =>
    withOutput(async (path) => {
      await convert(path);
      const args = ["-m", path, "-f", options.text, "-c", "512", "--chunks", String(options.chunks)];
      const { output } = await runProgram(program, args);
      const figure = /Final estimate: PPL = ([\d.]+)/.exec(output)?.[1];
      if (!figure) throw new Error(`llama-perplexity gave no estimate:\n${output}`);
      return Number(figure);
    });
  const report: Record<string, unknown> = { model: options.model };
  for (const quantization of options.quants) {
    const paddock = await perplexityAfter((path) => convertWithPaddock(folder, quantization, path));
    const peer = await perplexityAfter((path) => convertWithPeer(options, folder, quantization, path));
    report[quantization] = { paddock, peer, differencePercent: 100 * (paddock / peer - 1) };
  }
  return report;
}
