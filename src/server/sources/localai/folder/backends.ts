// Which back end a config means, and what it is for.
import type { ModelKind } from "../../../../checkpoint/summary.js";
import { PaddockError } from "../../../../errors/errors.js";
import type { GrpcBackend, OutsideBackend, SdServerBackend } from "../../../../protocol/backends.js";
import type { ConfigValues } from "./config-schema.js";
import { type GrpcTargets, modelOptionsIn } from "./grpc.js";
import { pathIn } from "./paths.js";
import { invalidConfig } from "./yaml.js";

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

export function urlBackendOf({ proxy = {}, parameters, name = "" }: ConfigValues): OutsideBackend {
  const { upstream_url: url, api_key_env: variable, request_timeout_seconds: seconds } = proxy;
  if (!url) throw invalidConfig("upstream_url is missing. Give one such as http://127.0.0.1:8000/v1.");
  const key = variable && process.env[variable]?.trim();
  if (variable && !key) {
    throw invalidConfig(
      `api_key_env names ${/^[A-Z_\d]+$/.test(variable) ? variable : "a variable"}, which is not set. Start paddock with it.`,
    );
  }
  return {
    kind: "url",
    url,
    keyVariable: variable,
    model: proxy.upstream_model || parameters?.model || name,
    timeoutMs: seconds ? 1000 * seconds : undefined,
  };
}

export function grpcBackendOf(
  folder: string,
  target: GrpcBackend["target"],
  values: ConfigValues,
  given: Record<string, unknown>,
): OutsideBackend {
  const { backend = "", grpc = {}, parameters: { model = "" } = {} } = values;
  return {
    kind: "grpc",
    name: backend,
    target,
    modelsFolder: folder,
    health: { attempts: grpc.attempts || 20, intervalMs: 1000 * (grpc.attempts_sleep_time || 2) },
    options: {
      ...modelOptionsIn(folder, given),
      Model: model,
      ModelFile: model ? pathIn(folder, model) : folder,
      ModelPath: folder,
    },
  };
}

/** LocalAI's options that name a file, and sd-server's flag for each. */
const FILE_FLAGS = new Map(
  Object.entries({
    vae_path: "--vae",
    clip_l_path: "--clip_l",
    clip_g_path: "--clip_g",
    t5xxl_path: "--t5xxl",
    llm_path: "--llm",
  }),
);

/** `ignored` are the options that it has no place for. */
export function sdServerOf(
  folder: string,
  path: string,
  { options = [], cfg_scale }: ConfigValues,
): { backend: SdServerBackend; ignored: string[] } {
  const given = new Map(options.map((option) => option.split(/:(.*)/s, 2) as [string, string | undefined]));
  const files = [...FILE_FLAGS].flatMap(([key, flag]) =>
    given.get(key) ? [flag, pathIn(folder, given.get(key) as string)] : [],
  );
  const flags = [given.has("diffusion_model") ? "--diffusion-model" : "--model", path, ...files];
  const ignored = [...given.keys()].filter(
    (key) => !FILE_FLAGS.has(key) && key !== "diffusion_model" && key !== "sampler",
  );
  return { backend: { kind: "sd-server", flags, sampler: given.get("sampler"), cfgScale: cfg_scale }, ignored };
}
