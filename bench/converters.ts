// The two ways from a folder to a GGUF file, each run as a user would run it.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { rm } from "node:fs/promises";
import { basename, join } from "node:path";
import { peakMegabytes, treeOf } from "./processes.js";
import { BIN } from "./server.js";
import { timed } from "./timing.js";

const LOOK_MS = 50;
const KEPT_OUTPUT_CHARS = 4000;
/** The types that the script writes by itself. */
const SCRIPT_TYPES = ["F32", "F16", "BF16", "Q8_0"];

export interface PeerOptions {
  llamaCpp: string;
  python: string;
}

export interface Cost {
  seconds: number;
  /** The most that the processes alive at one moment had each held. */
  megabytes: number;
}

export async function runProgram(program: string, args: string[]): Promise<Cost & { output: string }> {
  let [output, megabytes] = ["", 0];
  const { result, seconds } = await timed(async () => {
    const child = spawn(program, args, { stdio: ["ignore", "pipe", "pipe"] });
    for (const stream of [child.stdout, child.stderr]) {
      stream.setEncoding("utf8").on("data", (text: string) => (output = (output + text).slice(-KEPT_OUTPUT_CHARS)));
    }
    const look = (): void => void (megabytes = Math.max(megabytes, peakMegabytes(...treeOf(child.pid ?? 0)) ?? 0));
    const timer = setInterval(look, LOOK_MS);
    return once(child, "close").finally(() => clearInterval(timer));
  });
  if (result[0] !== 0) throw new Error(`${basename(program)} ${args.join(" ")} failed:\n${output}`);
  return { seconds, megabytes, output };
}

/** Undefined when it has not been built. */
export function peerProgram({ llamaCpp }: PeerOptions, name: string): string | undefined {
  return [join(llamaCpp, "build", "bin", name), join(llamaCpp, name)].find((path) => existsSync(path));
}

export function requirePeerProgram(options: PeerOptions, name: string): string {
  const path = peerProgram(options, name);
  if (path) return path;
  throw new Error(`${options.llamaCpp} has no build/bin/${name}. Build it: cmake --build build --target ${name}`);
}

export function convertWithPaddock(folder: string, quantization: string, path: string): Promise<Cost> {
  return runProgram(process.execPath, [BIN, "convert", folder, "--quant", quantization, "--out", path]);
}

export async function convertWithPeer(
  options: PeerOptions,
  folder: string,
  quantization: string,
  path: string,
): Promise<Cost> {
  const script = join(options.llamaCpp, "convert_hf_to_gguf.py");
  const convert = (type: string, file: string): Promise<Cost> =>
    runProgram(options.python, [script, folder, "--outtype", type, "--outfile", file]);
  if (SCRIPT_TYPES.includes(quantization)) return convert(quantization.toLowerCase(), path);

  const [quantizer, unquantized] = [requirePeerProgram(options, "llama-quantize"), `${path}.16-bit`];
  const first = await convert("f16", unquantized);
  const second = await runProgram(quantizer, [unquantized, path, quantization]);
  await rm(unquantized);
  return { seconds: first.seconds + second.seconds, megabytes: Math.max(first.megabytes, second.megabytes) };
}
