import type { Architecture } from "./architecture.js";
import { gpt2 } from "./gpt2.js";
import { llama } from "./llama.js";

/** By `model_type` in config.json. */
export const ARCHITECTURES: ReadonlyMap<string, Architecture> = new Map([
  ["llama", llama],
  ["gpt2", gpt2],
]);
