import type { Architecture } from "./architecture.js";
import { bert, distilbert, roberta } from "./bert.js";
import { bloom } from "./bloom.js";
import { falcon } from "./falcon.js";
import { gemma2, gemma3 } from "./gemma.js";
import { gptNeox } from "./gpt-neox.js";
import { gpt2, starcoder } from "./gpt2.js";
import { gptj } from "./gptj.js";
import { llama, mistral, mixtral } from "./llama.js";
import { mpt } from "./mpt.js";
import { phi3 } from "./phi3.js";
import { qwen2, qwen3 } from "./qwen.js";
import { rwkv6, rwkv7 } from "./rwkv.js";

/** By `model_type` in config.json. */
export const ARCHITECTURES: ReadonlyMap<string, Architecture> = new Map(
  Object.entries({
    llama,
    gpt2,
    mistral,
    mixtral,
    qwen2,
    qwen3,
    gemma2,
    gemma3_text: gemma3,
    phi3,
    gptj,
    gpt_neox: gptNeox,
    falcon,
    mpt,
    gpt_bigcode: starcoder,
    bloom,
    rwkv6,
    rwkv7,
    bert,
    roberta,
    "xlm-roberta": roberta,
    distilbert,
  }),
);

/** Other names for those. A multimodal model is converted as the language model in its `text_config`. */
export const ALIASES: ReadonlyMap<string, string> = new Map([
  ["RefinedWeb", "falcon"],
  ["RefinedWebModel", "falcon"],
  ["gemma3", "gemma3_text"],
  ["mistral3", "mistral"],
]);

/** Families that people ask for, and that libllama has no loader for. */
export const UNRUNNABLE: ReadonlyMap<string, string> = new Map([
  ["rwkv", "RWKV 4"],
  ["rwkv5", "RWKV 5"],
  ["gpt_neo", "GPT-Neo"],
  ["opt", "OPT"],
]);
