// Which back end a config means, and what it is for.
import type { ModelKind } from "../../../../../checkpoint/summary.js";
import { PaddockError } from "../../../../../errors/errors.js";
import type { ConfigValues } from "../config-schema.js";
import type { GrpcTargets } from "./grpc.js";

export type BackendKind = "llama" | "whisper" | "piper" | "sd-server" | "url" | "grpc";

const HARDWARE = /^(cpu|cuda\d*|vulkan|metal|rocm)-/;
const ENGINES: [names: RegExp, engine: BackendKind][] = [
  [
    /^(llama(-stable|-cpp|\.cpp)?|go-llama|gpt4all(-llama|-mpt|-j)?|falcon(-ggml)?|gptneox|dolly|gpt2|gptj|mpt|replit|starcoder|bloomz|rwkv|bert-embeddings|huggingface-embeddings|sentencetransformers|rerankers)$/,
    "llama",
  ],
  [/^whisper$/, "whisper"],
  [/^piper$/, "piper"],
  [/^stablediffusion(-ggml)?$/, "sd-server"],
  [/^(cloud-proxy|openai)$/, "url"],
];
/** By a back end's name, or one of `known_usecases`. */
const KINDS: [words: RegExp, kind: ModelKind][] = [
  [/whisper|transcript|asr/i, "transcriber"],
  [/piper|bark|vall-e|tts|kokoro|coqui|vibevoice|chatterbox|sherpa|musicgen|silero/i, "voice"],
  [/diffus|^(flag_)?image$/i, "painter"],
];

const mediaKindOf = (word: string): ModelKind | undefined => KINDS.find(([words]) => words.test(word))?.[1];

/** Undefined for a name that is not known, whose weights libllama then tries. */
export function engineOf({ backend, parameters }: ConfigValues, targets: GrpcTargets): BackendKind | undefined {
  if (!backend) return /\.onnx$/i.test(parameters?.model ?? "") ? "piper" : "llama";
  if (targets.has(backend)) return "grpc";
  const engine = ENGINES.find(([names]) => names.test(backend.replace(HARDWARE, "")))?.[1];
  if (engine || !mediaKindOf(backend)) return engine;
  throw new PaddockError(
    "not_implemented",
    `The back end ${backend} is not built in. Start paddock with EXTERNAL_GRPC_BACKENDS=${backend}:PROGRAM or ${backend}:HOST:PORT.`,
  );
}

/** Undefined where the weights say. */
export function kindMeant(
  engine: BackendKind,
  { backend = "", known_usecases: uses = [], embeddings, reranking }: ConfigValues,
): ModelKind | undefined {
  if (engine === "llama") return undefined;
  if (engine === "piper") return "voice";
  const writes = uses.some((use) => /chat|completion/i.test(use));
  if (writes) return "language";
  return (
    [...uses, backend].map(mediaKindOf).find(Boolean) ?? (reranking ? "reward" : embeddings ? "embedder" : "language")
  );
}
